"""Batches of mammograms, as pixels or as a frozen backbone's cells."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from oncobench.mammography.augmentation import augment
from oncobench.tasks.base import HIDDEN
from oncobench.training.samples import Batch, Samples

# A key's tissue cells: float16 vectors, and their places in the flattened grid.
CellSource = Callable[[str], tuple[np.ndarray, np.ndarray]]
PIXELS_PER_EVALUATION = {"cpu": 1_200_000, "cuda": 10_000_000}


class Mammograms(Samples):
    """Images by their keys. With `cells`, batches hold those instead of pixels."""

    def __init__(
        self,
        keys: Sequence[str],
        pixels: Callable[[str], np.ndarray],
        device: torch.device,
        cells: CellSource | None = None,
        labels: np.ndarray | None = None,
        augmentation: str = "none",
    ) -> None:
        self.keys, self.pixels, self.device, self.cells, self.augmentation = (
            list(keys),
            pixels,
            device,
            cells,
            augmentation,
        )
        self.targets = {"label": np.full(len(self.keys), HIDDEN) if labels is None else labels}
        self.annotations: Batch = {}
        self.with_text = np.zeros(len(self.keys), bool)  # these may show a name, so no model may store their patches
        self.breasts = np.arange(len(self.keys))  # the same number for the views of one breast
        image_pixels = self.image(0).size if self.keys else 1
        self.evaluation_batch = 4 if cells else max(1, PIXELS_PER_EVALUATION[device.type] // image_pixels)

    def image(self, row: int) -> np.ndarray:
        """One sample's pixels."""
        return self.pixels(self.keys[row])

    def load(self, rows: np.ndarray) -> Batch:
        batch = {"label": torch.from_numpy(self.labels[rows])} | {
            name: value[rows] for name, value in self.annotations.items()
        }
        if self.cells is None:
            return batch | {"image": torch.from_numpy(np.stack([self.image(row) for row in rows]))}
        found = [self.cells(self.keys[row]) for row in rows]
        longest = max(len(places) for _, places in found)
        vectors, places = (
            np.zeros((len(rows), longest, found[0][0].shape[1]), np.float16),
            np.full((len(rows), longest), -1),
        )
        for position, (own_vectors, own_places) in enumerate(found):
            vectors[position, : len(own_places)], places[position, : len(own_places)] = own_vectors, own_places
        return batch | {"cells": torch.from_numpy(vectors), "places": torch.from_numpy(places)}

    def prepare(self, batch: Batch, training: bool) -> Batch:
        if self.cells is not None:
            return batch
        batch = batch | {"image": batch["image"][:, None] / 255}
        return augment(batch, self.augmentation) if training else batch
