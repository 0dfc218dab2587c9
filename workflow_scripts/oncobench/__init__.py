"""Cancer-imaging benchmarks, from the raw download to the report."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Snakemake imports this package to plan a run, so the readers load on first use.
_READERS = {
    "read_mammogram": "oncobench.imaging.mammogram",
    "read_volume": "oncobench.imaging.volume",
}


def __getattr__(name: str) -> Any:
    if name not in _READERS:
        raise AttributeError(f"module 'oncobench' has no attribute {name!r}")
    return getattr(import_module(_READERS[name]), name)
