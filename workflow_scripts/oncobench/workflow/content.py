"""What a file holds, and a stamp that tells without reading it that it has not changed."""

import ast
import hashlib
import os
import zipfile
from functools import cache, lru_cache
from pathlib import Path

from oncobench.storage.files import ARCHIVE_SEPARATOR, file_hash, fingerprint, tree

MISSING = "missing"


def stamp(path: str | Path) -> str:
    """Size and times of a file or of the archive that holds it, or a folder's visible names.

    The time of change is there because a copy can keep the size and the time of writing.
    """
    file = str(path).partition(ARCHIVE_SEPARATOR)[0]
    try:
        status = os.stat(file)
        if os.path.isdir(file):
            return fingerprint(sorted(name for name in os.listdir(file) if name[0] != "."))
    except OSError:
        return MISSING
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def output_hash(path: Path) -> str:
    """Of a declared output. These are small, so that planning can read them all."""
    if path.is_dir():
        return fingerprint([(file.name, output_hash(file)) for file in tree(path)[1:]])
    return _stamped_hash(path, stamp(path)) if path.exists() else MISSING


@cache
def _stamped_hash(path: Path, _stamp: str) -> str:
    return file_hash(path)


def content_hash(path: str | Path) -> str:
    """Of any other file, which may be huge. Only jobs call this."""
    import xxhash  # not among Snakemake's dependencies

    file, _, member = str(path).partition(ARCHIVE_SEPARATOR)
    try:
        if member:
            listed = _archive(file, stamp(file)).getinfo(member)
            return f"{listed.file_size}-{listed.CRC}"
        if file.endswith(".py"):
            return _meaning(Path(file))
        with open(file, "rb") as stream:
            return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()
    except (OSError, KeyError, SyntaxError, zipfile.BadZipFile):
        return stamp(path)  # a folder, or a file whose reader will say what is wrong with it


@lru_cache(4)
def _archive(path: str, _stamp: str) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


def _meaning(file: Path) -> str:
    """Comments, docstrings and layout do not count."""
    module = ast.parse(file.read_bytes())
    for node in ast.walk(module):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return fingerprint(ast.unparse(module))
