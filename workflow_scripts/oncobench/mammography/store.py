"""Reading the image store."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from oncobench.errors import InputError
from oncobench.imaging.geometry import Transform
from oncobench.storage.tables import BOX, read_csv


def map_array(path: Path) -> np.ndarray:
    if not path.exists():
        raise InputError(f"{path}: this file is gone. Delete its folder, and the next run rebuilds it.")
    array: np.ndarray = np.load(path, mmap_mode="r")
    return array


class ImageStore:
    def __init__(self, inspected: Path) -> None:
        self.folder = inspected.parent
        self.images = read_csv(inspected).set_index("sample_id")
        self.size = int(self.images.height.iloc[0]), int(self.images.width.iloc[0])
        self.places = dict(zip(self.images.index, zip(self.images.shard, self.images.row, strict=True), strict=True))
        self._shards: dict[int, np.ndarray] = {}

    def __getitem__(self, sample_id: str) -> np.ndarray:
        shard, row = self.places[sample_id]
        if shard not in self._shards:
            self._shards[shard] = map_array(self.folder / f"shard{shard}" / "images.npy")
        image: np.ndarray = self._shards[shard][row]
        return image

    def transform(self, sample_id: str) -> Transform:
        return Transform.of(self.images.loc[sample_id])

    def boxes(self, sample_id: str) -> np.ndarray:
        return self.boxed.loc[self.boxed.sample_id == sample_id, BOX].to_numpy()

    @cached_property
    def lesions(self) -> pd.DataFrame:
        """All described lesions, boxed or not, in stored coordinates."""
        return read_csv(self.folder / "parts.csv")

    @cached_property
    def boxed(self) -> pd.DataFrame:
        return self.lesions.dropna(subset="x0")
