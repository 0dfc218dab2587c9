"""Notice changed input files without making each one a node of the job graph.

The job that indexes a dataset records the size and time of all it looked at, under a token.
Planning gives the same token while those hold, and a new one otherwise. The token is a parameter
of that job, so Snakemake reruns it.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from oncobench.storage.files import ARCHIVE_SEPARATOR, fingerprint, read_json, write_json


def stamp(path: str | Path) -> str:
    """Size and time of a file, of the archive that holds it, or a folder's list of names."""
    file = str(path).partition(ARCHIVE_SEPARATOR)[0]
    if os.path.isdir(file):
        return fingerprint(sorted(os.listdir(file)))
    try:
        status = os.stat(file)
    except OSError:
        return "missing"
    return f"{status.st_size}-{status.st_mtime_ns}"


def record_inputs(paths: Iterable[str | Path], token: str, record: Path) -> None:
    write_json({"token": token, "stamps": {str(path): stamp(path) for path in paths}}, record)


def input_token(record: Path) -> str:
    if not record.exists():
        return "first"
    known = read_json(record)
    stamps = {path: stamp(path) for path in known["stamps"]}
    return str(known["token"]) if stamps == known["stamps"] else fingerprint(known["token"], stamps)
