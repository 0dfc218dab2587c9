"""A mammogram's breast, cut out and brought to the size that networks take."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from oncobench.imaging.geometry import Transform, cut, cut_with_margin
from oncobench.imaging.grayscale import NEGATIVE, REPLACED_WINDOW
from oncobench.imaging.lettering import has_text_over
from oncobench.imaging.likeness import signature
from oncobench.imaging.mammogram import Mammogram
from oncobench.imaging.outline import THUMBNAIL_SIDE, breast_mask


@dataclass
class Breast:
    """The crop, its place in the film, and what a person should check about it."""

    image: np.ndarray  # uint8; 0 outside the breast and at least 1 inside
    transform: Transform
    doubt: str  # several are joined by "; "
    signature: str  # the same at every size; see likeness.py


def crop_breast(mammogram: Mammogram, size: Sequence[int], pixel_aspect: float = 0) -> Breast | None:
    """None for a blank image. The breast is stretched to `size`, unless the file's `pixel_aspect` is given."""
    table = np.rint(mammogram.table * 255).astype(np.uint8)
    sampled, thumbnail = _reductions(mammogram.stored, table)
    if thumbnail.min() == thumbnail.max():
        return None
    mask, outline_doubt = breast_mask(thumbnail)
    x, y, width, height = cv2.boundingRect(mask)
    scale = np.divide(mammogram.stored.shape, mask.shape)[::-1]
    corners = np.floor(scale * (x, y)), np.ceil(scale * (x + width, y + height) - 1e-6)
    crop = np.concatenate(corners).astype(int).tolist()
    extent = np.subtract(crop[2:], crop[:2])[::-1]
    filled = _true_shape(extent, mammogram.stored.shape, size, pixel_aspect) if pixel_aspect else list(size)
    image = _resize(cv2.LUT(cut(mammogram.stored, crop), table), filled)
    inside = cv2.resize(mask[y : y + height, x : x + width], (filled[1], filled[0]))
    image = cv2.bitwise_and(cv2.max(image, np.ones_like(image)), cv2.threshold(inside, 127, 255, cv2.THRESH_BINARY)[1])
    far_corner = crop[:2] + np.rint(extent * size / filled).astype(int)[::-1]
    repairs = [repair for repair in (REPLACED_WINDOW, NEGATIVE) if repair in mammogram.window]
    doubts = [_text_doubt(mammogram, sampled, mask), outline_doubt, *repairs]
    return Breast(
        cut_with_margin(image, [0, 0, size[1], size[0]]),
        Transform([*crop[:2], *far_corner.tolist()], size),
        "; ".join(filter(None, doubts)),
        signature(thumbnail, mask),
    )


def _true_shape(breast: np.ndarray, film: Sequence[int], size: Sequence[int], pixel_aspect: float) -> list[int]:
    """The breast's size if the film's longer side fills the height, so that a small breast's lesions stay small.

    A breast that would then be too wide shrinks until it fits.
    """
    pixel = np.array([pixel_aspect, 1])
    scale = min(size[0] / (film * pixel).max(), size[1] / breast[1])
    return [max(1, round(side)) for side in breast * pixel * scale]


def _text_doubt(mammogram: Mammogram, sampled: np.ndarray, mask: np.ndarray) -> str:
    if has_text_over(sampled, mask):
        return "burnt-in text over the breast"
    return "burnt-in text declared in the header" if mammogram.declares_text else ""


def _resize(image: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Area averaging on each axis that shrinks, and linear interpolation on one that grows."""
    smaller = min(size[1], image.shape[1]), min(size[0], image.shape[0])
    return cv2.resize(cv2.resize(image, smaller, interpolation=cv2.INTER_AREA), (size[1], size[0]))


def _reductions(stored: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sharp picture at twice the thumbnail's size, and the smooth thumbnail."""
    height, width = (max(1, round(side * THUMBNAIL_SIDE / max(stored.shape))) for side in stored.shape)
    sampled = cv2.LUT(cv2.resize(stored, (2 * width, 2 * height), interpolation=cv2.INTER_NEAREST_EXACT), table)
    return sampled, cv2.medianBlur(cv2.resize(sampled, (width, height), interpolation=cv2.INTER_AREA), 3)
