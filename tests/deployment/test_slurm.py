"""The packaged profile on a one-node Slurm, whose GPU is a stand-in that torch cannot use."""

import os
import re
import shutil
from pathlib import Path

import pytest

from oncobench.storage.tables import read_csv
from tests.commands import BIN, call, snakemake, write_config
from tests.patients import PREDICTORS, followed

pytestmark = pytest.mark.deployment
SLOW_AT_FIRST = """
import pathlib, time
from oncobench.kidney.models import early

SETTINGS = {"epochs": 100, "fusion": "mean"}

class Network(early.Network):
    def phases(self, data):
        self.pause = 0 if pathlib.Path("started").exists() else 2
        pathlib.Path("started").touch()
        return super().phases(data)

    def after_epoch(self, data):
        time.sleep(self.pause)
"""


@pytest.fixture
def cluster(tmp_path):
    """The environment of its clients. Its jobs have no home folder."""
    if not shutil.which("slurmctld"):
        pytest.skip("needs slurm-wlm and munge")
    folder, script = tmp_path / "cluster", Path(__file__).with_name("slurm.sh")
    call(script, "start", folder, cwd=tmp_path)
    (folder / "bin/sbatch").write_text(f'#!/bin/sh\nHOME={script}/none exec {shutil.which("sbatch")} "$@"\n')
    (folder / "bin/sbatch").chmod(0o755)
    usual = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    yield usual | {
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "SLURM_CONF": str(folder / "slurm.conf"),
    }
    call(script, "stop", folder, cwd=tmp_path)


def test_a_job_resumes_after_its_time_limit_and_one_with_a_useless_gpu_stops_for_good(tmp_path, cluster):
    followed(100).to_csv(tmp_path / "p.csv")
    (tmp_path / "slow.py").write_text(SLOW_AT_FIRST)
    films = {"like": "demo-mammography", "phantoms": {"patients": 30}, "shards": 1, "models": ["convnext"]}
    rows = {"source": "multimodal-table", "path": "p.csv", "predictors": PREDICTORS}
    cohorts = {
        "films": films | {"params": {"backbone": "resnet18", "pretrained": False}},
        "rows": rows | {"models": [{"name": "slow", "file": "slow.py"}]},
    }
    write_config(tmp_path, run=list(cohorts), data=".", seeds=8, max_job_minutes=1, cohorts=cohorts)
    snakemake(tmp_path, "results/films/blinded.csv", "results/rows/selection/seed8/trained.json")
    targets = [f"results/{model}/seed8/trained.json" for model in ("films/convnext", "rows/slow")]
    options = ["--profile", "slurm", "--slurm-init-seconds-before-status-checks", 3]
    output = call(BIN / "oncobench", "run", *targets, *options, cwd=tmp_path, env=cluster, ok=False)
    jobs = call("scontrol", "show", "jobs", "--oneliner", cwd=tmp_path, env=cluster).splitlines()
    assert len(jobs) == 3, output
    found = sorted((re.search(r"JobState=(\w+)", job)[1], bool(re.search("gpu[:=]1", job))) for job in jobs)
    assert found == [("COMPLETED", False), ("FAILED", True), ("TIMEOUT", False)], output
    assert sum("MinMemoryNode=3000M" in job for job in jobs) == 2
    assert "cannot use the GPU that was allocated" in output
    assert "resumes after epoch" in (tmp_path / "results/logs/train_kidney/rows/slow/seed8.log").read_text()
    assert read_csv(tmp_path / "results/rows/slow/seed8/history.csv").epoch.tolist() == list(range(1, 101))
    assert "max_rss" in (tmp_path / "results/benchmarks/train_kidney/rows/slow/seed8.tsv").read_text()
