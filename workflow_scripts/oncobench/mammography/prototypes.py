"""Models whose evidence is prototypes, and projection of those on to real training patches."""

import numpy as np
import torch
from torch import Tensor, nn

from oncobench.errors import CollapseError
from oncobench.imaging.geometry import cut, patch_boxes, patch_size
from oncobench.mammography.base import MammographyModel
from oncobench.mammography.samples import Mammograms
from oncobench.training.samples import Batch, Data, collect

LAST_RESORT = 1e4  # further than any other image's cell


class PrototypeModel(MammographyModel):
    """Remembers where each prototype comes from, and what it looks like."""

    prototypes: nn.Parameter
    source_rows: Tensor  # each prototype's image, as a position among the training samples
    source_centres: Tensor
    pictures: Tensor

    def make_room(self, count: int) -> None:
        self.register_buffer("source_rows", torch.zeros(count, dtype=torch.long))
        self.register_buffer("source_centres", torch.zeros(count, 2))
        self.register_buffer("pictures", torch.zeros(count, *patch_size(self.context["size"]), dtype=torch.uint8))

    def names(self) -> list[str]:
        """What each prototype stands for, where the model knows."""
        return [""] * len(self.source_rows)

    def nearest(self, batch: Batch) -> Batch:
        """Per image and prototype: the `distance` (infinite if barred), `vector` and `centre` of the best cell."""
        raise NotImplementedError

    @torch.no_grad()
    def project(self, data: Data, distinct: bool) -> None:
        """Replace each prototype by its nearest allowed training cell. `distinct` gives each its own image."""
        distances = collect(data.train, lambda batch: {"distance": self.nearest(batch)["distance"]})["distance"].numpy()
        assert isinstance(data.train, Mammograms)
        distances[data.train.with_text] += LAST_RESORT
        rows = _assign(distances, distinct)
        # Keeping every image's vectors would take gigabytes, so the chosen images are run again.
        chosen, positions = np.unique(rows, return_inverse=True)
        found = collect(data.train, self.nearest, chosen)
        own = torch.from_numpy(positions), torch.arange(len(rows))
        self.prototypes.copy_(found["vector"][own])
        self.source_rows.copy_(torch.from_numpy(rows))
        self.source_centres.copy_(found["centre"][own])
        patches = len(torch.cat([self.source_rows[:, None], self.source_centres], 1).unique(dim=0))
        if patches <= 2 < len(rows) // 2:
            raise CollapseError(
                "each class's prototypes all lie on one patch. Set `distinct: true`, or train longer before projecting."
            )

    def finish(self, data: Data) -> None:
        weights = self.class_weights()
        if weights is None or not weights.any():
            raise CollapseError("every class weight is zero. Lower `shrinkage` or raise the learning rate.")
        assert isinstance(data.train, Mammograms)
        boxes = patch_boxes(self.source_centres.cpu().numpy(), self.context["size"])
        patches = [cut(data.train.image(row), box) for row, box in zip(self.source_rows.tolist(), boxes, strict=True)]
        shown = ~data.train.with_text[self.source_rows.cpu().numpy()]
        self.pictures.copy_(torch.from_numpy(np.stack(patches) * shown[:, None, None]))


def _assign(distances: np.ndarray, distinct: bool) -> np.ndarray:
    rows = distances.argmin(0)
    if distinct:
        taken = np.zeros(len(distances), bool)
        for prototype, column in enumerate(distances.T):
            free = np.where(taken, np.inf, column)
            if np.isfinite(free.min()):
                rows[prototype] = free.argmin()
            taken[rows[prototype]] = True
    return rows
