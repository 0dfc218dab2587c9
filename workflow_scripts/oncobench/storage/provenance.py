"""What code and packages made a result."""

import platform
import subprocess
from importlib.metadata import distributions
from pathlib import Path
from shutil import which

from oncobench import __version__

PACKAGES = {"numpy", "pandas", "scipy", "scikit-learn", "pydicom", "simpleitk", "torch", "timm", "snakemake", "pillow"}
FAMILIES = ("opencv", "pylibjpeg", "pyjpegls", "openslide")


def code_version() -> str:
    """The release, and in a checkout the commit."""
    checkout = Path(__file__).parents[3]
    if not (which("git") and (checkout / ".git").exists()):
        return __version__
    described = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=checkout, capture_output=True, text=True, check=False
    )
    return f"{__version__} {described.stdout}".strip()


def package_versions() -> dict[str, str]:
    """Of Python, and of the packages that shape results."""
    # Reversed, so that the copy which Python would import wins.
    installed = {str(found.metadata["Name"]).lower(): found.version for found in reversed(list(distributions()))}
    relevant = sorted(name for name in installed if name in PACKAGES or name.startswith(FAMILIES))
    return {"python": platform.python_version()} | {name: installed[name] for name in relevant}
