"""Finding the breast. All decisions are made on a thumbnail of fixed size, so resolution plays no part."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from oncobench.imaging.geometry import Transform, cut
from oncobench.imaging.mammogram import Mammogram

THUMBNAIL_SIDE = 384
# In thumbnail pixels. Film edges and the bridges to labels are narrower than the opening.
OPENING = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (15, 15))
FAINT_RIM = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (25, 25))
SKIN_MARGIN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))


@dataclass
class Breast:
    image: np.ndarray  # uint8; 0 outside the breast and at least 1 inside
    transform: Transform
    doubt: str


def crop_breast(mammogram: Mammogram, size: Sequence[int]) -> Breast | None:
    """The breast stretched to `size`, or None for a blank image."""
    table = np.rint(mammogram.table * 255).astype(np.uint8)
    thumbnail = _thumbnail(mammogram.stored, table)
    if thumbnail.min() == thumbnail.max():
        return None
    mask, doubt = _breast_mask(thumbnail)
    x, y, width, height = cv2.boundingRect(mask)
    scale = np.divide(mammogram.stored.shape, mask.shape)[::-1]
    corners = np.floor(scale * (x, y)), np.ceil(scale * (x + width, y + height) - 1e-6)
    crop = np.concatenate(corners).astype(int).tolist()
    image = _resize(cv2.LUT(cut(mammogram.stored, crop), table), size)
    inside = cv2.resize(mask[y : y + height, x : x + width], (size[1], size[0]))
    return Breast(np.maximum(image, 1) * (inside > 127), Transform(crop, size), doubt)


def _resize(image: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Area averaging on each axis that shrinks, and linear interpolation on one that grows."""
    smaller = min(size[1], image.shape[1]), min(size[0], image.shape[0])
    return cv2.resize(cv2.resize(image, smaller, interpolation=cv2.INTER_AREA), (size[1], size[0]))


def _thumbnail(stored: np.ndarray, table: np.ndarray) -> np.ndarray:
    height, width = (max(1, round(side * THUMBNAIL_SIDE / max(stored.shape))) for side in stored.shape)
    sampled = cv2.resize(stored, (2 * width, 2 * height), interpolation=cv2.INTER_NEAREST_EXACT)
    thumbnail = cv2.resize(cv2.LUT(sampled, table), (width, height), interpolation=cv2.INTER_AREA)
    return cv2.medianBlur(thumbnail, 3)


def _background_and_contrast(thumbnail: np.ndarray) -> tuple[float, float] | None:
    """The background is read in the film's two corners away from the chest wall.

    A threshold between the two main brightness modes, such as Otsu's, would cut away fat.
    """
    x, y, width, height = cv2.boundingRect((thumbnail > thumbnail.min()).astype(np.uint8))
    film = thumbnail[y : y + height, x : x + width]
    bright = float(np.percentile(film[::2, ::2], 99))
    rows, columns = max(1, height // 6), max(1, width // 6)
    corners = np.concatenate([film[:rows], film[-rows:]])
    side = min(corners[:, :columns], corners[:, -columns:], key=lambda pixels: float(np.median(pixels)))
    dark = side[side < 0.4 * bright]
    if dark.size < 0.2 * side.size:
        return None
    background = float(np.percentile(dark, 30))
    return background, bright - background


def _breast_mask(thumbnail: np.ndarray) -> tuple[np.ndarray, str]:
    levels = _background_and_contrast(thumbnail)
    # Tissue that fills its film may still lie on a blank canvas.
    background, contrast = levels or (float(thumbnail.min()), 0.0)
    clear, faint = ((thumbnail > background + share * contrast).astype(np.uint8) for share in (0.07, 0.02))
    body = _largest_piece(clear)
    if not body.any():
        return np.full_like(thumbnail, 255), "no breast outline found"
    # Film fog is as faint as the skin line, so faint pixels count only close to the body.
    mask = _largest_piece(faint * cv2.dilate(body, FAINT_RIM))
    doubt = _doubt(mask, clear) if levels else "no background beside the tissue"
    pieces = cv2.connectedComponents(clear)[1]
    labels = (clear > body) & (pieces != np.bincount(pieces[(body & clear) > 0]).argmax())
    return cv2.dilate(mask * 255, SKIN_MARGIN) * ~labels, doubt


def _largest_piece(mask: np.ndarray) -> np.ndarray:
    solid = cv2.morphologyEx(mask, cv2.MORPH_OPEN, OPENING, borderValue=(0,))
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = sorted(outlines, key=cv2.contourArea)[-1:]
    return cv2.drawContours(np.zeros_like(mask), largest, -1, (1,), cv2.FILLED)


def _doubt(mask: np.ndarray, tissue: np.ndarray) -> str:
    area = cv2.countNonZero(mask)
    if area < 0.05 * mask.size:
        return "very small breast"
    if area < 0.7 * cv2.countNonZero(tissue):
        return "much tissue left out"
    outline = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0]
    if area < 0.85 * cv2.contourArea(cv2.convexHull(outline)):
        return "ragged outline"
    return ""
