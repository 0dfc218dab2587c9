"""Running jobs: one at a time for Snakemake, or several in this process."""

import logging
import os
import signal
import sys
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from oncobench.errors import InputError
from oncobench.workflow.garbage import collect_garbage_seldom
from oncobench.workflow.job import Job
from oncobench.workflow.keys import Trace
from oncobench.workflow.logs import FAILED, FINISHED, STOPPED, UNEXPECTED, log_of, log_start, log_work, peak_memory
from oncobench.workflow.rules import forced_names, is_forced
from oncobench.workflow.workers import ADDRESS, hand_over

QUIET = "ONCOBENCH_QUIET"  # in the environment, while the terminal shows progress: jobs then print to their logs


def run_rule(snakemake: Any) -> None:
    """The body of every rule."""
    work = partial(_run_logged, snakemake.params.job, snakemake.threads, snakemake.params.software)
    sys.exit(hand_over(work) if os.getenv(ADDRESS) and snakemake.threads == 1 else work())


def _run_logged(job: Job, threads: int, software: str) -> int:
    """Returns the exit status. A failure goes to the log, from which the run's ending quotes it."""
    _set_up(log_of(job), threads)
    started = time.monotonic()
    log_start(job)
    try:
        trace = Trace(job, threads, is_forced(job, forced_names()))
        if trace.bring_up_to_date(software):
            log_work(job, trace.files_read)
        else:
            logging.info("The key is the same as before, so there was nothing to do.")
    except InputError as error:
        logging.error("%s%s", FAILED, error)
        return 1
    except Exception as error:
        logging.exception(UNEXPECTED)
        logging.error("%s%s: %s", FAILED, type(error).__name__, error)
        return 1
    seconds, memory = time.monotonic() - started, peak_memory() / 1e9
    logging.info("%s after %.1f seconds, and used at most %.1f GB of memory.", FINISHED, seconds, memory)
    return 0


def _set_up(log: Path, threads: int) -> None:
    def stop(*_: object) -> None:
        logging.error(STOPPED)
        os._exit(1)

    log.write_text("")
    logging.basicConfig(filename=log, level=logging.INFO, format="%(asctime)s %(message)s", encoding="utf-8")
    logging.captureWarnings(True)
    signal.signal(signal.SIGTERM, stop)
    # Snakemake limits the BLAS and OpenMP pools; these libraries keep pools of their own.
    for variable in ("OPENCV_FOR_THREADS_NUM", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"):
        os.environ[variable] = str(threads)
    collect_garbage_seldom()
    if os.getenv(QUIET):
        sys.stdout = sys.stderr = open(log, "a", buffering=1, encoding="utf-8")  # noqa: SIM115


def run_here(wanted: Iterable[Path], jobs: Iterable[Job], threads: int = 1) -> list[Job]:
    """Bring the wanted outputs up to date in this process, as Snakemake would. Returns the jobs that had work."""
    makers, done, worked = {output: job for job in jobs for output in job.outputs}, set(), []

    def make(output: Path) -> None:
        if output in makers and output not in done:
            job = makers[output]
            done.update(job.outputs)
            for path in job.inputs:
                make(path)
            if Trace(job, threads).bring_up_to_date():
                worked.append(job)

    for output in wanted:
        make(output)
    return worked
