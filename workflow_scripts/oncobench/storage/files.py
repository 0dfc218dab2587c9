"""Atomic writes, fingerprints and disk space."""

import base64
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from oncobench.errors import InputError

Json = dict[str, Any]  # an object as it is stored
ARCHIVE_SEPARATOR = "::"  # between a zip file and the name of one of its members


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(text: str, path: Path) -> None:
    """As UTF-8, atomically."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_bytes(content: bytes, path: Path) -> None:
    """Atomically."""
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_json(content: Any, path: Path) -> None:
    """Atomically. Paths are written as text."""
    write_text(json.dumps(content, indent=1, default=str), path)


def read_json(path: Path) -> Any:
    """What `write_json` wrote."""
    return json.loads(path.read_text(encoding="utf-8"))


def fingerprint(*parts: Any) -> str:
    """A short hash of JSON data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def file_hash(path: Path) -> str:
    """A short hash of a file's bytes."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def set_aside(path: Path) -> Path:
    """Move a file or folder into `superseded/` beside it, under a name of its own."""
    target = path.parent / "superseded" / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{path.name}"
    target.parent.mkdir(exist_ok=True)
    return path.rename(target)


def require_space(folder: Path, size: float, purpose: str) -> None:
    """Refuse early if `size` bytes do not fit."""
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    if size > free:
        raise InputError(f"{folder}: {purpose} needs {size / 1e9:.1f} GB, but only {free / 1e9:.1f} GB is free.")


def tree(path: Path) -> list[Path]:
    """A path and everything visible below it, in a fixed order."""
    found = [path]
    for folder, folders, files in os.walk(path, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(folder, name) for name in folders + sorted(files) if name[0] != "."]
    return found


def data_address(content: bytes, media_type: str) -> str:
    """A file as an address that a page can embed."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
