"""`oncobench run`."""

import os
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# A wheel carries the workflow inside the package; a checkout has it two folders up.
WORKFLOW = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]


def run(arguments: list[str]) -> None:
    """Become Snakemake, on this package's workflow."""
    arguments = list(arguments)
    if "--profile" in arguments[:-1]:
        position = arguments.index("--profile") + 1
        packaged = WORKFLOW / "profiles" / Path(arguments[position]).name
        if packaged.is_dir() and not Path(arguments[position]).exists():
            arguments[position] = str(packaged)
    elif not any(argument.startswith(("--cores", "-c", "--jobs", "-j", "--profile")) for argument in arguments):
        arguments = ["--cores", "all", *arguments]
    if not any(argument.startswith(("--logger", "--verbose")) for argument in arguments):
        arguments = ["--logger", "oncobench", *arguments]
    os.execv(
        sys.executable, [sys.executable, "-m", "snakemake", "--snakefile", str(WORKFLOW / "Snakefile"), *arguments]
    )
