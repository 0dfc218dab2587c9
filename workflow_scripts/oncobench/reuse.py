"""Skipping costly work whose inputs have the same content as last time.

Snakemake deletes a job's declared outputs before it reruns the job, so the bulky files are
undeclared and a small record beside them says what they were made from.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from oncobench.storage.files import read_json, write_json


def reuse_or_make(bulk: Path, key: str, make: Callable[[], Any]) -> Any:
    """`make` writes `bulk` and returns what should be remembered with it, as JSON data."""
    record = bulk.with_suffix(".made.json")
    if bulk.exists() and record.exists() and (known := read_json(record))["key"] == key:
        return known["result"]
    record.unlink(missing_ok=True)
    result = make()
    write_json({"key": key, "result": result}, record)
    return result
