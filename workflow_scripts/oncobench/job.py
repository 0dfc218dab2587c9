"""Call a library function as the body of a Snakemake rule."""

import inspect
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from oncobench.errors import InputError


def run(snakemake: Any, *steps: Callable[..., Any]) -> None:
    """Pass the rule's named files and params to the arguments of the same names.

    A step may also take `run`, which is what the step before it returned.
    """
    logging.basicConfig(filename=snakemake.log[0], filemode="w", level=logging.INFO, format="%(asctime)s %(message)s")
    logging.captureWarnings(True)
    offered = {"threads": snakemake.threads, **dict(snakemake.params.items())}
    for name, files in [*snakemake.input.items(), *snakemake.output.items()]:
        offered[name] = Path(files) if isinstance(files, str) else [Path(file) for file in files]
    # Snakemake limits the BLAS and OpenMP pools; these libraries keep pools of their own.
    if "cv2" in sys.modules:
        sys.modules["cv2"].setNumThreads(snakemake.threads)
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(snakemake.threads)
    try:
        for step in steps:
            wanted = inspect.signature(step).parameters
            offered["run"] = step(**{name: value for name, value in offered.items() if name in wanted})
    except InputError as error:
        logging.error("%s", error)
        sys.exit(f"\nError: {error}\n")
    except Exception:
        logging.exception("Unexpected failure")
        raise
