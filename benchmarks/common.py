"""Timing, and synthetic inputs at full size."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from oncobench.cohorts.phantoms.dicom import write_dicom
from oncobench.cohorts.phantoms.mammograms import KINDS, draw_mammogram

FULL_SIZE = 3518, 2800


def timed(work: Callable[[], Any], repeats: int = 1, warm_up: bool = False) -> tuple[float, Any]:
    """The median time, and the last result."""
    seconds = []
    for _ in range(warm_up + repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[warm_up:]), result


def write_films(folder: Path, distinct: int, count: int) -> None:
    """16-bit DICOM files and their table. Beyond `distinct`, they are links, to spare the disk."""
    rng = np.random.default_rng(0)
    for number in range(count):
        if number < distinct:
            small = draw_mammogram(rng, KINDS[number % len(KINDS)], "LR"[number % 2], "CC", 2)[0]
            pixels = cv2.resize(small, FULL_SIZE[::-1]) + rng.normal(0, 0.003, FULL_SIZE)
            write_dicom(
                folder / f"{number}.dcm",
                (65535 * pixels.clip(0, 1)).astype("u2"),
                WindowCenter=32768,
                WindowWidth=65536,
            )
        else:
            (folder / f"{number}.dcm").hardlink_to(folder / f"{number % distinct}.dcm")
    names = [f"{number}.dcm" for number in range(count)]
    pd.DataFrame({"path": names, "patient_id": names, "label": np.arange(count) % 2}).to_csv(
        folder / "cohort.csv", index=False
    )
