"""What jobs ask for, which are tried again, and the process that spares them their imports."""

import inspect
import re
import subprocess
import sys
import time

import nibabel
import numpy as np
import psutil
import pytest
import yaml
from snakemake_executor_plugin_slurm import Executor

from oncobench.config.loading import load_config
from oncobench.imaging.grid import MAX_VOXELS
from oncobench.plan import Plan
from oncobench.workflow.running import run_here
from tests.commands import BIN, ROOT, snakemake, write_config
from tests.patients import PREDICTORS, followed

FAILING = """
import os, pathlib, signal, time
from oncobench.errors import InputError
from oncobench.kidney.base import MultimodalModel

class Network(MultimodalModel):
    def __init__(self, settings, context):
        pathlib.Path("pid").write_text(str(os.getpid()))
        {}
"""


def write_failing(folder, **ways):
    followed(100).to_csv(folder / "p.csv")
    for name, way in ways.items():
        (folder / f"{name}.py").write_text(FAILING.format(way))
    models = [{"name": name, "file": f"{name}.py"} for name in ways]
    cohort = {"source": "multimodal-table", "path": "p.csv", "predictors": PREDICTORS, "models": models}
    write_config(folder, run="c", data=".", seeds=8, max_job_minutes=1000, cohorts={"c": cohort})


def test_a_job_is_tried_again_with_what_it_lacked_and_bad_input_never(tmp_path):
    kill = "os.kill(os.getpid(), signal.{})".format
    write_failing(tmp_path, bad="raise InputError('no')", fault="1 / 0", late=kill("SIGTERM"), large=kill("SIGKILL"))
    output = snakemake(tmp_path, "train", "--retries", 4, "--keep-going", ok=False)
    asked = {name: [] for name in ("bad", "fault", "late", "large")}
    for name, resources in re.findall(r"wildcards: job=c/(\w+)/seed8\n(?:.*priority.*\n)? +resources: (.*)", output):
        found = dict(re.findall(r"(\w+)=(\d+)", resources))
        asked.get(name, []).append((int(found["mem_mb"]), int(found["runtime"])))
    assert asked == {
        "bad": [(3000, 240)],
        "fault": [(3000, 240)] * 2,
        "late": [(3000, minutes) for minutes in (240, 480, 960, 1000, 1000)],
        "large": [(memory, 240) for memory in (3000, 6000, 12000, 12000)],
    }


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its jobs")
def test_no_forked_job_outlives_its_run(tmp_path):
    write_failing(tmp_path, slow="time.sleep(600)")
    command = [BIN / "snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "2", "train"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not ((tmp_path / "pid").exists() and (tmp_path / "pid").read_text()):
            time.sleep(0.1)
        job, family = psutil.Process(int((tmp_path / "pid").read_text())), psutil.Process(run.pid).children(True)
        server = job.parent()
        assert "oncobench.workflow.workers" in server.cmdline()
        run.kill()
        for process in set(family) - {job, server}:
            process.kill()
    left = psutil.wait_procs([job, server], 20)[1]
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []


def test_memory_follows_the_largest_volume_by_its_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape([2000, 1000, MAX_VOXELS // 2_000_000])
    (tmp_path / "large.nii").write_bytes(header.binaryblock + bytes(1000))
    nibabel.save(nibabel.Nifti1Image(np.ones((9, 9, 9), "i2"), np.eye(4)), tmp_path / "small.nii.gz")
    (tmp_path / "p.csv").write_text("patient_id,label\na,0\nb,1\n")
    (tmp_path / "s.csv").write_text("patient_id,modality,path\na,ct,large.nii\nb,ct,small.nii.gz\n")
    cohort = {"source": "multimodal-table", "path": "p.csv", "scans": "s.csv"}
    config = {"run": "c", "data": str(tmp_path), "results": str(tmp_path / "results"), "cohorts": {"c": cohort}}
    jobs = Plan(load_config(config)).jobs
    run_here([job.outputs[0] for job in jobs if job.rule == "measure_scans"], jobs)
    for rule in ("inspect_scans", "extract_vectors"):
        *others, largest = sorted(job.memory_mb() for job in jobs if job.rule == rule)
        assert largest > 40_000 and max(others) <= 8000


def test_the_slurm_profile_never_waits_longer_than_squeue_remembers():
    source = inspect.getsource(Executor.check_active_jobs)
    longest, factor = (int(re.search(rf"{name} = (\d+)", source)[1]) for name in ("max_sleep_time", "check_threshold"))
    profile = yaml.safe_load((ROOT / "profiles/slurm/config.yaml").read_text())
    assert factor * profile["slurm-init-seconds-before-status-checks"] >= longest
