"""A film's signature: a few hundred bits that survive saving it again. `copies.py` compares them."""

import cv2
import numpy as np

from oncobench.imaging.copies import FREQUENCIES, pack_signature

SIDE = 64
REACH = 1.9  # in standard deviations of the breast's brightness, either side of its centre
FILM_EDGE = np.ones((9, 9), np.uint8)
FOG = 0.2  # as a share of the brightest tissue
DETAIL = 2.0  # pixels; what is smoother than this is the shape that all breasts share


def signature(thumbnail: np.ndarray, mask: np.ndarray) -> str:
    """The signs of the tissue pattern's cosine transform, as text. Empty if there is no pattern to go by."""
    frame = _frame(thumbnail & mask)
    if frame is None:
        return ""
    tissue, inside = (_framed(picture, frame) for picture in (thumbnail, mask))
    within = cv2.erode((inside > 250).astype(np.float32), np.ones((3, 3), np.uint8))
    detail = within * (tissue - _blurred(tissue * within) / (_blurred(within) + 1e-6))
    # The skin line and the film's edge are left out, and faint patterns count as much as strong ones.
    core = cv2.GaussianBlur(cv2.erode(within, np.ones((3, 3), np.uint8)), (0, 0), 1)
    pattern = core * detail / (np.sqrt(_blurred(detail**2)) + 0.5)
    if np.abs(pattern).mean() < 0.02:
        return ""
    return pack_signature(cv2.dct(pattern)[FREQUENCIES] > 0)


def _frame(breast: np.ndarray) -> np.ndarray | None:
    """The map from the signature's grid into the thumbnail. It follows the brightness, as a faint outline can move."""
    square = cv2.resize(breast, (2 * SIDE, 2 * SIDE))
    solid = cv2.morphologyEx(square, cv2.MORPH_OPEN, FILM_EDGE, borderValue=(0,))
    # By rank and without fog, so that another window makes little difference.
    weights = cv2.equalizeHist(solid * (solid > FOG * solid.max()))
    moments = cv2.moments(weights)
    if not moments["m00"]:
        return None
    scale = np.divide(breast.shape[::-1], 2 * SIDE)
    centre = (np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5) * scale - 0.5
    step = REACH * np.sqrt(np.array([moments["mu20"], moments["mu02"]]) / moments["m00"]) * scale / SIDE
    return np.column_stack([np.diag(step), centre - step * (SIDE - 0.5)])


def _blurred(picture: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(picture, (0, 0), DETAIL)


def _framed(picture: np.ndarray, frame: np.ndarray) -> np.ndarray:
    large = cv2.warpAffine(picture, frame, (2 * SIDE, 2 * SIDE), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return cv2.resize(large.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
