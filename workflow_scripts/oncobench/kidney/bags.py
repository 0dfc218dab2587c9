"""The tile store: a folder per scan, and each patient's scans of one modality as one bag."""

from pathlib import Path

import numpy as np
import pandas as pd

from oncobench.kidney.tile_files import Tiles
from oncobench.storage.files import atomic, require_space

FEATURES, CORNERS = "features.npy", "corners.npy"


def store_tiles(tiles: Tiles, folder: Path) -> None:
    """In half precision."""
    require_space(folder, 2 * tiles.features.size, "a slide's tile features")
    for name, array in ((FEATURES, tiles.features.astype(np.float16)), (CORNERS, tiles.corners)):
        with atomic(folder / name) as scratch:
            np.save(scratch, array)


class Bags:
    """`scans` are as `Scans.of` gives them. A scan that is only a vector counts as one tile."""

    def __init__(self, scans: pd.DataFrame) -> None:
        self.scans = {row: list(own.itertuples()) for row, own in scans.groupby("row")}

    def features(self, row: int, most: int = 0, rng: np.random.Generator | None = None) -> np.ndarray:
        """A patient's tiles, or at `most` so many of them. Mapping the files anew keeps read pages from piling up."""
        parts = [
            np.load(Path(scan.tiles, FEATURES), "r") if scan.tiles else scan.vector[None] for scan in self.scans[row]
        ]
        starts = np.cumsum([0, *map(len, parts)])
        if rng and 0 < most < starts[-1]:
            chosen = np.sort(rng.choice(starts[-1], most, replace=False))
            own = np.split(chosen, chosen.searchsorted(starts[1:-1]))
            parts = [part[rows - start] for part, rows, start in zip(parts, own, starts, strict=False)]
        return np.concatenate(parts)

    def places(self, row: int) -> pd.DataFrame:
        """The `scan`, `tile`, `x` and `y` of each of a patient's tiles."""
        tables = []
        for scan in self.scans[row]:
            x, y = (np.load(Path(scan.tiles, CORNERS)) if scan.tiles else np.full((1, 2), np.nan)).T
            tables.append(pd.DataFrame({"scan": scan.scan_id, "tile": np.arange(len(x)), "x": x, "y": y}))
        return pd.concat(tables, ignore_index=True)
