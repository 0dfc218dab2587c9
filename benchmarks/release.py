"""Whole commands, as release 0.1.0 runs them and as this checkout does. Both use the installed libraries."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

from benchmarks.common import timed

ROOT, COMMIT = Path(__file__).parents[1], "6cf8d19"
SIDES = ["baseline", "product"]


def unpack(folder):
    """The release, beside a folder for each side to work in."""
    for name in ("release", *SIDES):
        (folder / name).mkdir()
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder / "release", check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "release"], check=True)


def code_of(folder, side):
    return folder / "release" if side == "baseline" else ROOT


def python(folder, side, *arguments):
    environment = os.environ | {"PYTHONPATH": str(code_of(folder, side) / "workflow_scripts")}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder / side, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def snakemake(folder, side, *arguments):
    """The seconds that it takes."""
    start = ["-m", "snakemake", "--snakefile", code_of(folder, side) / "Snakefile", "--cores", "all"]
    return timed(lambda: python(folder, side, *start, *arguments))[0]


def mean_auc(folder, side):
    """The two draw different splits, so only the mean over models can agree."""
    summary = pd.read_csv(folder / side / "results/summary.csv")
    return summary.query("subset == 'all' and metric == 'auc'")["mean"].mean()


def predict(folder, side, *arguments):
    """The seconds that it takes, and the probabilities."""
    module = "oncobench.cli" if side == "baseline" else "oncobench.commands.main"
    command = ["-c", f"from {module} import main; main()", "predict", *arguments]
    seconds = timed(lambda: python(folder, side, *command), repeats=3)[0]
    return seconds, pd.read_csv(folder / side / "predictions.csv").probability.to_numpy()


def real_data():
    """None skips a row."""
    return os.getenv("ONCOBENCH_TEST_DATA") and Path(os.environ["ONCOBENCH_TEST_DATA"]).resolve()
