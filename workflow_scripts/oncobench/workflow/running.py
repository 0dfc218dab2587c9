"""Running jobs: one at a time for Snakemake, or several in this process."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from oncobench.errors import InputError
from oncobench.workflow.job import Job
from oncobench.workflow.keys import Trace
from oncobench.workflow.rules import forced_names, is_forced


def run_rule(snakemake: Any) -> None:
    """The body of every rule. A mistake in the input is one message, without a traceback."""
    logging.basicConfig(filename=snakemake.log[0], filemode="w", level=logging.INFO, format="%(asctime)s %(message)s")
    logging.captureWarnings(True)
    # Snakemake limits the BLAS and OpenMP pools; these libraries keep pools of their own.
    for variable in ("OPENCV_FOR_THREADS_NUM", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"):
        os.environ[variable] = str(snakemake.threads)
    # Searching torch's many objects for garbage, on import and on the way out, would cost each job most of a second.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    job = snakemake.params.job
    try:
        trace = Trace(job, snakemake.threads, is_forced(job, forced_names()))
        if not trace.bring_up_to_date(snakemake.params.software):
            logging.info("The key is the same as before, so there was nothing to do.")
    except InputError as error:
        logging.error("%s", error)
        sys.exit(f"\nError: {error}\n")
    except Exception:
        logging.exception("Unexpected failure")
        raise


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
