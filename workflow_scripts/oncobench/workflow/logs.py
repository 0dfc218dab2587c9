"""What every job's log says: what the job does and reads, and then what it wrote and left out."""

import csv
import logging
import re
import resource
import sys
from collections import Counter
from enum import Enum
from pathlib import Path

from oncobench.errors import some
from oncobench.workflow.job import Job

FAILED, FINISHED = "The job failed: ", "The job finished"
STOPPED, UNEXPECTED = "The job was told to stop, as a scheduler does at the time limit.", "This was not expected."
FILES_NAMED = 12


def log_of(job: Job) -> Path:
    """Where a job's log lies."""
    return job.at.results / "logs" / (f"{job.rule}/{job.at.name}.log" if job.at.name else f"{job.rule}.log")


class Cause(Enum):
    """Why a job did not finish."""

    INPUT, FAULT, TIME, MEMORY = range(4)


def cause_of_failure(job: Job) -> Cause:
    """A job that runs out of memory is usually killed before it can say so."""
    text = log_of(job).read_text(errors="replace") if log_of(job).exists() else ""
    if STOPPED in text:
        return Cause.TIME
    if FAILED not in text or re.search(r"(?<!OutOf)MemoryError|can't allocate memory", text):
        return Cause.MEMORY
    return Cause.FAULT if UNEXPECTED in text else Cause.INPUT


def log_start(job: Job) -> None:
    """Its purpose is the first line of its class's docstring."""
    logging.info("%s %s: %s", job.rule, job.at.name, str(job.__doc__).partition("\n")[0])
    if inputs := [*map(str, dict.fromkeys(job.inputs)), *job.user_files]:
        logging.info("It reads %s.", some(inputs, FILES_NAMED))


def log_work(job: Job, others: list[str]) -> None:
    """`others` are the files that it read besides its declared ones."""
    if others:
        logging.info("It also read %s.", some(others, 3))
    for path in job.outputs:
        logging.info("It wrote %s%s.", path, _rows(path) if path.suffix == ".csv" else "")


def _rows(table: Path) -> str:
    with table.open(encoding="utf-8", newline="") as stream:
        rows = csv.reader(stream)
        places = [place for place, name in enumerate(next(rows, [])) if name in ("reason", "excluded")]
        reasons = Counter("".join(row[place] for place in places) for row in rows)
    left_out = "".join(f"; left out: {count:,} ({reason})" for reason, count in reasons.items() if reason)
    return f", with {reasons.total():,} rows{left_out}"


def peak_memory() -> int:
    """Of this process, in bytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
