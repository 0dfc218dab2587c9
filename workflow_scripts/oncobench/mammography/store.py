"""Reading the image store."""

from functools import cached_property

import numpy as np
import pandas as pd

from oncobench.cohorts.jobs import Store
from oncobench.imaging.geometry import Transform, clip_boxes
from oncobench.mammography.settings import BURNT_IN
from oncobench.storage.tables import BOX, read_csv

HIDDEN_GREY = np.uint8(64)


class ImageStore:
    """Each sample's stored crop, by its ID."""

    def __init__(self, files: Store) -> None:
        self.files, self.folder = files, files.inspected.parent
        self.images = read_csv(files.inspected).set_index("sample_id")
        self.size = int(self.images.height.iloc[0]), int(self.images.width.iloc[0])
        self.pixel_aspect = float(self.images.pixel_aspect.iloc[0])  # 0 where breasts are stretched
        self.places = dict(zip(self.images.index, zip(self.images.shard, self.images.row, strict=True), strict=True))
        self._shards: dict[int, np.ndarray] = {}

    def __getitem__(self, sample_id: str) -> np.ndarray:
        shard, row = self.places[sample_id]
        if shard not in self._shards:
            self._shards[shard] = np.load(self.folder / f"shard{shard}" / "images.npy", mmap_mode="r")
        image: np.ndarray = self._shards[shard][row]
        return image

    def transform(self, sample_id: str) -> Transform:
        """The map from the original image to its crop."""
        return Transform.of(self.images.loc[sample_id])

    def in_original(self, sample_id: str, boxes: np.ndarray) -> np.ndarray:
        """Boxes in the crop, as boxes within the original image."""
        return clip_boxes(
            self.transform(sample_id).inverse(boxes), self.images.loc[sample_id, ["rows", "columns"]].tolist()
        )

    def boxes(self, sample_id: str) -> np.ndarray:
        """The lesions' boxes in the crop."""
        return self.boxed.loc[self.boxed.sample_id == sample_id, BOX].to_numpy()

    def shareable(self, sample_id: str) -> np.ndarray:
        """The crop for a picture that others may see: its outline alone, if it may show a name."""
        return np.sign(self[sample_id]) * HIDDEN_GREY if sample_id in self.with_text else self[sample_id]

    @cached_property
    def with_text(self) -> set[str]:
        """The images that may show a name."""
        return set(self.images.index[self.images.doubt.str.contains(BURNT_IN)])

    @cached_property
    def lesions(self) -> pd.DataFrame:
        """All described lesions, boxed or not, in stored coordinates."""
        return read_csv(self.files.lesions_or_scans)

    @cached_property
    def boxed(self) -> pd.DataFrame:
        return self.lesions.dropna(subset="x0")
