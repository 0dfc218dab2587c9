"""Boxes are half-open (x0, y0, x1, y1); sizes are (height, width)."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

PUBLISHED_SIZE = (1536, 768)
PUBLISHED_PATCH = 130
CROP = ["crop_x0", "crop_y0", "crop_x1", "crop_y1"]


@dataclass(frozen=True)
class Transform:
    """The one map between an original image and its stored crop, which may reach beyond the image."""

    crop: Sequence[int]
    size: Sequence[int]

    @classmethod
    def of(cls, image_row: Any) -> "Transform":
        return cls([image_row[name] for name in CROP], (image_row["height"], image_row["width"]))

    def _origin_and_scale(self) -> tuple[np.ndarray, np.ndarray]:
        x0, y0, x1, y1 = self.crop
        return np.array([x0, y0] * 2), np.array([self.size[1] / (x1 - x0), self.size[0] / (y1 - y0)] * 2)

    def forward(self, boxes: np.ndarray) -> np.ndarray:
        origin, scale = self._origin_and_scale()
        return (boxes - origin) * scale

    def inverse(self, boxes: np.ndarray) -> np.ndarray:
        origin, scale = self._origin_and_scale()
        return boxes / scale + origin


def clip_boxes(boxes: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """The boxes, cut to an image of that size."""
    return np.clip(boxes, 0, [size[1], size[0]] * 2)


def patch_size(size: Sequence[int]) -> tuple[int, int]:
    """The published patch, scaled with the image."""
    height, width = (max(1, round(PUBLISHED_PATCH * n / full)) for n, full in zip(size, PUBLISHED_SIZE, strict=True))
    return height, width


def patch_boxes(centres: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """The patch centred on each (x, y), moved inside the image where it would overhang."""
    extent = np.array(patch_size(size)[::-1])
    corner = np.clip(np.rint(centres).astype(np.int64) - extent // 2, 0, np.array(size[::-1]) - extent)
    return np.concatenate([corner, corner + extent], axis=-1)


def cut(image: np.ndarray, box: Sequence[int] | np.ndarray) -> np.ndarray:
    """A view of the box's pixels."""
    x0, y0, x1, y1 = map(int, box)
    return image[y0:y1, x0:x1]


def cut_with_margin(image: np.ndarray, box: Sequence[int]) -> np.ndarray:
    """The box's pixels, with zeros where it reaches right of the image or below it."""
    part, (x0, y0, x1, y1) = cut(image, box), map(int, box)
    return np.pad(part, [(0, y1 - y0 - part.shape[0]), (0, x1 - x0 - part.shape[1])])


def pack_outline(mask: np.ndarray) -> str:
    """A lesion's mask within its box, as text that fits in a table cell."""
    return base64.b64encode(zlib.compress(np.packbits(mask).tobytes())).decode()


def unpack_outline(text: str, box: np.ndarray) -> np.ndarray:
    """The mask that `pack_outline` stored."""
    height, width = int(box[3] - box[1]), int(box[2] - box[0])
    packed = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
    return np.unpackbits(packed, count=height * width).reshape(height, width)


def areas(boxes: np.ndarray) -> np.ndarray:
    """Of each box."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersections(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The area that each box shares with the other."""
    sides = np.minimum(boxes[..., 2:], others[..., 2:]) - np.maximum(boxes[..., :2], others[..., :2])
    return sides.clip(0).prod(-1)


def box_iou(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union."""
    shared = intersections(boxes, others)
    return shared / (areas(boxes) + areas(others) - shared)


def holds_centre(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each box contains the middle of the other, all four edges included."""
    centres = (others[..., :2] + others[..., 2:]) // 2
    return ((boxes[..., :2] <= centres) & (centres <= boxes[..., 2:])).all(-1)


def distinct_boxes(boxes: np.ndarray, count: int) -> list[int]:
    """The positions of the first boxes whose middles lie outside all those kept before them."""
    kept: list[int] = []
    free = np.ones(len(boxes), bool)
    while free.any() and len(kept) < count:
        kept.append(int(free.argmax()))
        free &= ~holds_centre(boxes[kept[-1]], boxes)
    return kept


def random_patches(image: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Patches centred on random tissue."""
    step = max(1, len(image) // 192)
    tissue = np.argwhere(image[::step, ::step])[:, ::-1] * step
    return patch_boxes(tissue[rng.integers(len(tissue), size=shape)], image.shape)
