"""Snakemake, uv and the model hub keep caches in the home folder, which a cluster may lack or make read-only."""

import os
import tempfile
from pathlib import Path


def cache_folder() -> Path:
    """Where programs keep what they can make again."""
    return Path(os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))


def ensure_cache_folder() -> None:
    """If the usual place cannot be written to, point them all at one in the current folder."""
    usual = cache_folder()
    try:
        usual.mkdir(exist_ok=True)
        tempfile.TemporaryFile(dir=usual).close()
    except OSError:
        os.environ["XDG_CACHE_HOME"] = str(cache := Path(".snakemake", "cache").absolute())
        os.environ.setdefault("MPLCONFIGDIR", str(cache / "matplotlib"))
        os.environ.setdefault("HF_TOKEN_PATH", str(usual / "huggingface" / "token"))
