"""Which build of torch suits a machine. The installer uses this too, so it needs only the standard library."""

import os
import platform
import re
import shutil
import subprocess
from typing import NamedTuple

PYPI = "pypi"  # on Linux, that is the build for CUDA 13
BUILDS = {PYPI: "PyPI's build", "cpu": "the CPU", "cu126": "CUDA 12", "cu130": "CUDA 13"}
OLDEST_FOR_CUDA_13, DRIVER_FOR_CUDA_13, FIRST_BEYOND_CUDA_12 = 7.5, 580, 10.0
HIDING = ["", "-1", "NoDevFiles"]  # as CUDA_VISIBLE_DEVICES
SCHEDULERS = ["sbatch", "qsub", "bsub"]


class Card(NamedTuple):
    """An NVIDIA GPU, as its driver describes it."""

    name: str
    capability: float
    driver: int


def index_of(build: str) -> str:
    """Where a build's wheels are. `TORCH_INDEX` names a mirror."""
    return f"{os.getenv('TORCH_INDEX', 'https://download.pytorch.org/whl').rstrip('/')}/{build}"


def visible_cards() -> list[Card]:
    """Whatever torch makes of them."""
    if os.getenv("CUDA_VISIBLE_DEVICES") in HIDING or not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    rows = re.findall(r"^(.+), (\d+\.\d+), (\d+)\.", listed, re.MULTILINE)
    return [Card(name, float(capability), int(driver)) for name, capability, driver in rows]


def suitable_build(cards: list[Card]) -> str:
    """A login node cannot see its cluster's cards, and CUDA 12 runs on the most."""
    if platform.system() != "Linux":
        return PYPI
    if not cards:
        return "cu126" if any(map(shutil.which, SCHEDULERS)) else "cpu"
    recent = all(card.capability >= OLDEST_FOR_CUDA_13 and card.driver >= DRIVER_FOR_CUDA_13 for card in cards)
    return "cu130" if recent or any(card.capability >= FIRST_BEYOND_CUDA_12 for card in cards) else "cu126"


def with_build(environment: str, build: str) -> str:
    """The text of a conda environment, with that build of its pinned torch and torchvision."""
    named = re.sub(r"- (torch|torchvision)==[\d.]+$", rf"\g<0>+{build}", environment, flags=re.MULTILINE)
    return re.sub(r"( +- )torch==", rf"\1--extra-index-url {index_of(build)}\n\g<0>", named)
