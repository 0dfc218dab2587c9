"""Training on small crops around lesions and normal tissue. `lesion_cells` is public."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from oncobench.features.device import constant
from oncobench.mammography.cells import Cells
from oncobench.mammography.samples import Mammograms
from oncobench.training.samples import Batch, Samples

LESION_SHARE = 0.6
OFFSET = 0.2  # of the crop's side
LOG_ZOOM, LOG_GAMMA, GAIN = 0.2, 0.3, 0.15
POINTS_TRIED = 24
SPREAD = 0.4  # of half a box's side


class Crops(Samples):
    """`count` new crops in each epoch: turned, mirrored, zoomed and regraded. Their boxes follow them."""

    def __init__(self, films: Samples, side: int, count: int) -> None:
        assert isinstance(films, Mammograms)
        self.films, self.side, self.device, self.seed = films, side, films.device, 0
        self.real_boxes = (films.annotations["box_kinds"] >= 0).numpy()
        self.boxed = np.flatnonzero(self.real_boxes.any(1))
        outlined = np.flatnonzero(films.annotations["outlined"])
        self.outlined = outlined if len(outlined) else self.boxed
        self.targets = {"label": (np.arange(count) < LESION_SHARE * count).astype(int)}  # whether it is on a lesion

    def batches(self, chunks: Sequence[np.ndarray], training: bool) -> Iterator[Batch]:
        # Threads may load batches in any order, so each crop has a generator of its own.
        self.seed = int(torch.randint(2**62, ()))
        return super().batches(chunks, training)

    def load(self, rows: np.ndarray) -> Batch:
        drawn = [self._draw(self.labels[row], np.random.default_rng([self.seed, row])) for row in rows]
        films, images, boxes = map(np.array, zip(*drawn, strict=True))
        return {name: value[films] for name, value in self.films.annotations.items()} | {
            "label": torch.from_numpy(self.films.labels[films]),
            "image": torch.from_numpy(images[:, None]).float(),
            "boxes": torch.from_numpy(boxes).float(),
        }

    def _draw(self, on_lesion: bool, rng: np.random.Generator) -> tuple[int, np.ndarray, np.ndarray]:
        film = int(rng.choice(self.boxed if on_lesion else self.outlined))
        image, boxes = self.films.image(film), self.films.annotations["boxes"][film].numpy()
        centres, reach = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
        middle = rng.choice(centres[self.real_boxes[film]]) if on_lesion else _bright_point(image, rng)
        angle, zoom = rng.uniform(0, 2 * np.pi), np.exp(rng.uniform(-LOG_ZOOM, LOG_ZOOM))
        cos, sin = np.cos(angle), np.sin(angle)
        matrix = zoom * np.array([[cos, -sin], [sin, cos]]) * [rng.choice([-1, 1]), 1]
        shift = self.side * (0.5 + rng.uniform(-OFFSET, OFFSET, 2)) - matrix @ middle
        # OpenCV counts from a pixel's middle, and boxes from its corner.
        crop = cv2.warpAffine(image, np.c_[matrix, shift + matrix.sum(1) / 2 - 0.5], (self.side, self.side))
        levels = np.linspace(0, 1, 256) ** np.exp(rng.uniform(-LOG_GAMMA, LOG_GAMMA)) * rng.uniform(1 - GAIN, 1 + GAIN)
        # The hull of a turned box would grow beyond its lesion; that of the ellipse inside it does not.
        centres, reach = centres @ matrix.T + shift, np.sqrt(reach**2 @ matrix.T**2)
        return film, levels.clip(0, 1)[crop], np.hstack([centres - reach, centres + reach])


def _bright_point(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dense tissue is what passes for a lesion."""
    rows, columns = (rng.integers(side, size=POINTS_TRIED) for side in image.shape)
    brightness = image[rows, columns] + 1e-3
    chosen = rng.choice(POINTS_TRIED, p=brightness / brightness.sum())
    return np.array([columns[chosen], rows[chosen]]) + 0.5


def offsets_from_boxes(points: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's (x, y) distance from each box's middle, as images x boxes x points, and half the boxes' sides."""
    corners, far_corners = boxes[:, :, None].split(2, -1)
    return (points[:, None] - (corners + far_corners) / 2).abs(), (far_corners - corners) / 2


def lesion_cells(cells: Cells, batch: Batch) -> tuple[Tensor, Tensor]:
    """What the boxes say of a batch's cells.

    The first result, of images x boxes x cells, spreads a weight of 1 around the middle of each lesion that is in view.
    The second marks the cells that are known to be normal tissue.
    """
    boxes, real = batch["boxes"], batch["box_kinds"] >= 0
    offsets, reach = offsets_from_boxes(cells.centres(), boxes)
    half_cell, middles = constant(cells.strides[::-1], boxes) / 2, (boxes[..., :2] + boxes[..., 2:]) / 2
    in_view = real & ((middles >= 0) & (middles <= constant(list(cells.size)[::-1], boxes))).all(-1)
    closeness = -(offsets / (SPREAD * reach).maximum(half_cell)).square().sum(-1) / 2
    weights = closeness.masked_fill(~cells.valid[:, None], -torch.inf).softmax(-1) * in_view[..., None]
    near = (offsets <= reach + half_cell).all(-1) & real[..., None]
    return weights, cells.valid & ~near.any(1) & batch["outlined"][:, None]
