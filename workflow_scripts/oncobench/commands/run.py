"""`oncobench run`."""

import os
import re
import sys
from pathlib import Path

from oncobench.errors import InputError

PACKAGE = Path(__file__).parents[1]
# A wheel carries the workflow inside the package; a checkout has it two folders up.
WORKFLOW = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]
CONFIG_FILES = ["--configfile", "--configfiles"]
SETTINGS = ["--config", "-C", "--resources", "--res", "--set-resources", "--set-threads", "--default-resources"]
LISTS = dict.fromkeys(CONFIG_FILES, r"\.ya?ml$|(?<!trained)\.json$") | dict.fromkeys(SETTINGS, "=")  # their members


def run(arguments: list[str]) -> None:
    """Become Snakemake, on this package's workflow."""
    arguments = _targets_first(arguments)
    if "--profile" in arguments[:-1]:
        position = arguments.index("--profile") + 1
        packaged = WORKFLOW / "profiles" / Path(arguments[position]).name
        if packaged.is_dir() and not Path(arguments[position]).exists():
            arguments[position] = str(packaged)
    elif not any(argument.startswith(("--cores", "-c", "--jobs", "-j", "--profile")) for argument in arguments):
        arguments = ["--cores", "all", *arguments]
    if not any(argument.startswith(("--logger", "--verbose")) for argument in arguments):
        arguments = ["--logger=oncobench", *arguments]
    os.execv(
        sys.executable, [sys.executable, "-m", "snakemake", "--snakefile", str(WORKFLOW / "Snakefile"), *arguments]
    )


def _targets_first(arguments: list[str]) -> list[str]:
    """Snakemake would read a target that follows a list of config files or of settings as one more of them."""
    targets, others, option = list[str](), list[str](), ""
    for argument in arguments:
        option = argument if argument.startswith("-") else option
        is_later = option != argument and others[-1:] != [option]
        is_target = is_later and option in LISTS and not re.search(LISTS[option], argument)
        if option in CONFIG_FILES and option != argument and not is_target and not Path(argument).is_file():
            raise InputError(f"{argument}: this config file does not exist.")
        (targets if is_target else others).append(argument)
    return targets + others
