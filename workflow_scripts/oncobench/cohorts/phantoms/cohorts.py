"""The synthetic cohort of either study."""

from pathlib import Path

from oncobench.cohorts.phantoms.kidneys import write_kidneys
from oncobench.cohorts.phantoms.mammograms import write_mammograms


def write_phantoms(study: str, patients: int, seed: int, table: Path) -> None:
    {"mammography": write_mammograms, "kidney": write_kidneys}[study](patients, seed, table)
