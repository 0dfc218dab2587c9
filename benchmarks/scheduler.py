"""Snakemake's own processor time in a run of many jobs: as it comes, and without its submission timers."""

import resource
import subprocess
import sys

JOBS, SECONDS = 270, 0.25  # about as many jobs as the kidney table has
SNAKEFILE = f"""
from oncobench.workflow.scheduling import stop_submission_timers
onstart:
    if config["stop"]:
        stop_submission_timers(workflow)
rule all:
    input: expand("{{job}}.done", job=range({JOBS}))
rule wait:
    output: touch("{{job}}.done")
    shell: "sleep {SECONDS}"
"""


def prepare(folder):
    return f"Snakemake's processor time over {JOBS} waiting jobs"


def run(folder, stop):
    folder.mkdir()
    (folder / "Snakefile").write_text(SNAKEFILE)
    options = ["--cores", "2", "--scheduler", "greedy", "--config", f"stop={stop}"]
    subprocess.run([sys.executable, "-m", "snakemake", *options], cwd=folder, check=True, capture_output=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime, len(list(folder.glob("*.done")))


def baseline(folder):
    return run(folder / "baseline", False)


def product(folder):
    return run(folder / "product", True)
