"""Running the workflow and the command line as a user does."""

import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


def call(*command, cwd, ok=True, env=None):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert (done.returncode == 0) == ok, done.stdout[-6000:]
    return done.stdout


def snakemake(folder, *arguments, ok=True, workflow=ROOT):
    return call(BIN / "snakemake", "--snakefile", workflow / "Snakefile", "--cores", 2, *arguments, cwd=folder, ok=ok)


def oncobench(folder, *arguments, ok=True):
    return call(BIN / "oncobench", *arguments, cwd=folder, ok=ok)


def planned(folder, *arguments, workflow=ROOT):
    """How many jobs of each rule a run would start."""
    output = snakemake(folder, "--dry-run", *arguments, workflow=workflow)
    return Counter(re.findall(r"^(?:local)?rule (\w+):", output, re.MULTILINE))


def write_config(folder, **keys):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(keys, allow_unicode=True), encoding="utf-8")


def copy_workflow(folder):
    """A copy of the code, for a test to edit."""
    for name in ("rules", "envs", "captions", "profiles", "workflow_scripts"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "Snakefile", folder)
    return folder
