"""What code and packages made a result."""

import platform
import subprocess
from importlib.metadata import distributions
from pathlib import Path
from shutil import which

from oncobench import __version__

PACKAGES = [
    *("nibabel", "numpy", "opencv-python", "opencv-python-headless", "openslide-bin", "openslide-python", "pandas"),
    *("pillow", "pydicom", "pyjpegls", "pylibjpeg", "pylibjpeg-libjpeg", "pylibjpeg-openjpeg", "scikit-learn", "scipy"),
    *("simpleitk", "snakemake", "timm", "torch", "triton"),
]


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
    # The first copy that is found is the one which Python would import.
    installed = {name: next(iter(distributions(name=name)), None) for name in PACKAGES}
    return {"python": platform.python_version()} | {name: found.version for name, found in installed.items() if found}
