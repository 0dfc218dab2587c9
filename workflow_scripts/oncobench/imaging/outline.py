"""Finding the breast on a thumbnail of fixed size, so that resolution plays no part."""

from typing import NamedTuple

import cv2
import numpy as np

THUMBNAIL_SIDE = 384
# In thumbnail pixels. Film edges and the bridges to labels are narrower than the opening.
OPENING = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (15, 15))
FAINT_RIM = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (25, 25))
SKIN_MARGIN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
CLEAR, FAINT = 0.07, 0.02  # above the background, as shares of the contrast
# Fat's brightness as a share of the film's contrast. In few ordinary films is the median lower, and in none the
# upper quartile.
DIM_FAT = 0.21
LEAST_CONTRAST = 15  # grey levels; with less, rounding would draw the outline


class Outline(NamedTuple):
    """The steps from a thumbnail to its breast, each as 0 and 1."""

    clear: np.ndarray  # all that is clearly above the background
    body: np.ndarray  # the largest solid piece of that
    mask: np.ndarray  # the body with its faint rim


class Levels(NamedTuple):
    """A film's grey levels."""

    background: float
    contrast: float  # from the background to bright tissue
    noise: float


def breast_mask(thumbnail: np.ndarray) -> tuple[np.ndarray, str]:
    """255 on the breast and a margin of skin, 0 on labels and background; and any doubt about it."""
    levels = _levels(thumbnail)
    # Tissue that fills its film may still lie on a blank canvas.
    found = _find(thumbnail, levels.background, levels.contrast) if levels else _find(thumbnail, thumbnail.min(), 0)
    if not found.body.any():
        return np.full_like(thumbnail, 255), "no breast outline found"
    if levels:
        found = _with_faint_fat(thumbnail, found, levels)
    doubt = _doubt(found) if levels else "no background beside the tissue"
    clear, body, mask = found
    pieces = cv2.connectedComponents(clear)[1]
    labels = (clear > body) & (pieces != np.bincount(pieces[(body & clear) > 0]).argmax())
    return cv2.dilate(mask * 255, SKIN_MARGIN) * ~labels, doubt


def _levels(thumbnail: np.ndarray) -> Levels | None:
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
    darkest, background, typical = np.percentile(dark, [5, 30, 70]).tolist()
    return Levels(background, bright - background, typical - darkest)


def _find(thumbnail: np.ndarray, background: float, contrast: float) -> Outline:
    clear, faint = ((thumbnail > background + share * contrast).view(np.uint8) for share in (CLEAR, FAINT))
    body = _largest_piece(clear)
    # Film fog is as faint as the skin line, so faint pixels count only close to the body.
    return Outline(clear, body, _largest_piece(faint * cv2.dilate(body, FAINT_RIM)))


def _with_faint_fat(thumbnail: np.ndarray, found: Outline, levels: Levels) -> Outline:
    """An implant or a very dense gland sets a contrast by which fat is background. Look again by the fat's own."""
    background, contrast, noise = levels
    tissue = thumbnail[::2, ::2][found.mask[::2, ::2] > 0]
    lower_half = tissue[tissue < background + contrast / 2]
    if not lower_half.size:
        return found
    fat, bright_fat = np.percentile(lower_half, [50, 75]) - background
    if fat > DIM_FAT * contrast:
        return found
    wider = _find(thumbnail, background, max(fat, LEAST_CONTRAST, noise / FAINT))
    gain = cv2.countNonZero(wider.mask) / cv2.countNonZero(found.mask)
    # A second look adds a little to any film; the dimmer the fat, the less it has to add.
    needed = 1.03 if bright_fat < DIM_FAT * contrast else 1 + fat / contrast
    return wider if gain > needed and not _is_fog(wider.mask) and not _doubt(wider) else found


def _is_fog(mask: np.ndarray) -> bool:
    """Fog is as square as its film, whereas a breast is round on one side."""
    x, y, width, height = cv2.boundingRect(mask)
    rows, columns = max(1, height // 8), max(1, width // 8)
    ends = mask[np.r_[y : y + rows, y + height - rows : y + height], x : x + width]
    return min(ends[:, :columns].mean(), ends[:, -columns:].mean()) > 0.1


def _largest_piece(mask: np.ndarray) -> np.ndarray:
    solid = cv2.morphologyEx(mask, cv2.MORPH_OPEN, OPENING, borderValue=(0,))
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = sorted(outlines, key=cv2.contourArea)[-1:]
    return cv2.drawContours(np.zeros_like(mask), largest, -1, (1,), cv2.FILLED)


def _doubt(found: Outline) -> str:
    mask = found.mask
    area = cv2.countNonZero(mask)
    if area < 0.05 * mask.size:
        return "very small breast"
    if area < 0.7 * cv2.countNonZero(found.clear):
        return "much tissue left out"
    outline = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0]
    if area < 0.85 * cv2.contourArea(cv2.convexHull(outline)):
        return "ragged outline"
    return ""
