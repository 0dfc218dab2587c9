"""Whole-slide images: finding tissue and streaming tiles of a fixed size in microns."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import openslide
from PIL import Image

from oncobench.errors import InputError
from oncobench.imaging.tissue import tissue_mask
from oncobench.storage.files import tree

MAX_PIXELS = 1e11
OVERVIEW_SIDE = 2048
BLOCK_SIDE = 4096
PLAUSIBLE_MICRONS = 0.05, 50  # outside this, the tag is a screen's dots per inch
TISSUE_SHARE = 0.5


def slide_file(path: Path) -> Path | None:
    """The file that opens a slide. For a DICOM slide's folder, any of its images does, whatever lies beside it."""
    return next((file for file in tree(path) if file.is_file() and openslide.OpenSlide.detect_format(file)), None)


class Slide:
    """A slide's scanned area. `microns_per_pixel` overrides the resolution that it records."""

    def __init__(self, path: Path, microns_per_pixel: float = math.nan) -> None:
        self.path = path
        try:
            self.slide = openslide.OpenSlide(slide_file(path) or path)
        except openslide.OpenSlideError as error:
            raise InputError(f"{path}: this slide is damaged or cannot be decoded ({error}).") from None
        properties = self.slide.properties
        self.origin = [int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy"]
        self.extent = [
            int(properties.get(f"openslide.bounds-{side}", full))
            for side, full in zip(("width", "height"), self.slide.dimensions, strict=True)
        ]
        if math.prod(self.extent) > MAX_PIXELS:
            raise InputError(
                f"{path}: the header claims {math.prod(self.extent):,} pixels; the limit is {MAX_PIXELS:,.0f}."
            )
        self.background = "#" + properties.get("openslide.background-color", "ffffff")
        self.microns = (
            float(properties.get("openslide.mpp-x", 0)) if math.isnan(microns_per_pixel) else microns_per_pixel
        )
        if not PLAUSIBLE_MICRONS[0] <= self.microns <= PLAUSIBLE_MICRONS[1]:
            raise InputError(
                f"{path}: this slide records no usable resolution. "
                "Give it in a column `microns_per_pixel` of the table of scans."
            )

    def read(self, x: float, y: float, span: tuple[float, float], size: tuple[int, int]) -> np.ndarray:
        """An RGB picture of `size` (width, height) that covers `span` full-resolution pixels."""
        # The slack admits a level whose downsample is 4.0003 when 4 is wanted.
        level = self.slide.get_best_level_for_downsample(1.01 * span[0] / size[0])
        width, height = (max(1, round(side / self.slide.level_downsamples[level])) for side in span)
        try:
            region = self.slide.read_region(
                (self.origin[0] + round(x), self.origin[1] + round(y)), level, (width, height)
            )
        except openslide.OpenSlideError as error:
            raise InputError(f"{self.path}: this slide is damaged or cannot be decoded ({error}).") from None
        # Unscanned areas are transparent, and would turn black if alpha were simply dropped.
        picture = Image.new("RGB", region.size, self.background)
        picture.paste(region, mask=region)
        return cv2.resize(np.asarray(picture), size, interpolation=cv2.INTER_AREA)

    @cached_property
    def shrink(self) -> int:
        """Full-resolution pixels to one of the overview."""
        return math.ceil(max(self.extent) / OVERVIEW_SIDE)

    @cached_property
    def overview(self) -> np.ndarray:
        """Read block by block: a slide without a pyramid would not fit in memory."""
        width, height = (max(1, side // self.shrink) for side in self.extent)
        level = self.slide.level_downsamples[self.slide.get_best_level_for_downsample(self.shrink)]
        step, overview = max(1, int(BLOCK_SIDE * level / self.shrink)), np.empty((height, width, 3), np.uint8)
        for top in range(0, height, step):
            for left in range(0, width, step):
                size = min(step, width - left), min(step, height - top)
                span = size[0] * self.shrink, size[1] * self.shrink
                overview[top : top + step, left : left + step] = self.read(
                    left * self.shrink, top * self.shrink, span, size
                )
        return overview

    @cached_property
    def tissue(self) -> np.ndarray:
        """Which of the overview's pixels are tissue."""
        return tissue_mask(self.overview)

    def tile_corners(self, microns: float) -> np.ndarray:
        """The (x, y) of each tile that is mostly tissue."""
        span = microns / self.microns
        columns, rows = (int(side / span + 1e-6) for side in self.extent)
        if not columns or not rows:
            return np.empty((0, 2))
        covered = self.tissue[: math.ceil(rows * span / self.shrink), : math.ceil(columns * span / self.shrink)]
        shares = cv2.resize(covered.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA)
        return np.argwhere(shares >= TISSUE_SHARE)[:, ::-1] * span

    def tiles(self, corners: np.ndarray, microns: float, pixels: int, batch: int, threads: int) -> Iterator[np.ndarray]:
        """Batches of tiles. The next is read while the caller works on this one."""
        span = microns / self.microns
        with ThreadPoolExecutor(threads) as pool:
            ready = None
            for start in range(0, len(corners), batch):
                coming = pool.map(
                    lambda corner: self.read(corner[0], corner[1], (span, span), (pixels, pixels)),
                    corners[start : start + batch],
                )
                if ready:
                    yield np.stack(list(ready))
                ready = coming
            if ready:
                yield np.stack(list(ready))
