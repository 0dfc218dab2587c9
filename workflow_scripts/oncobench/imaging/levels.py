"""Grey levels judged from the pixels, for files whose header says nothing or is wrong.

`patterns` is the image as unsigned bit patterns. `real`, `table` and `padding` have an entry for each pattern.
"""

import cv2
import numpy as np

SAMPLE_SIDE = 96
SMALLEST_JUDGED = 32  # pixels a side; less is no picture
FEWEST_LEVELS = 16
SQUEEZED = 0.26  # just above the share of the range that is left when two bits go unused
NEIGHBOURS = np.ones((3, 3), np.uint8)


def stretch(real: np.ndarray, patterns: np.ndarray, padding: np.ndarray) -> np.ndarray:
    """The image's own darkest and brightest values span the range, apart from labels far above the tissue."""
    low, high = _extremes(real, patterns, padding)
    if low == high:
        return np.zeros_like(real)
    # Eight bits are stored as they are, so a label costs them no levels.
    if patterns.itemsize > 1 and min(patterns.shape) >= SMALLEST_JUDGED:
        sample = _sample(patterns)
        top = _top_below_labels(np.where(padding[sample], 0, (real[sample] - low) / (high - low)))
        if top < SQUEEZED:
            labels = cv2.dilate(
                (real > low + 2 * top * (high - low))[patterns].view(np.uint8), NEIGHBOURS, iterations=2
            )
            high = _extremes(real, patterns[labels == 0], padding)[1]
    return (real - low) / max(high - low, 1e-9)


def misses_the_tissue(
    table: np.ndarray, real: np.ndarray, patterns: np.ndarray, padding: np.ndarray, inverted: bool
) -> bool:
    """Whether a window leaves nearly all tissue white, black, or squeezed into a few grey levels."""
    sample = _sample(patterns)
    measured = ~padding[sample]
    if min(patterns.shape) < SMALLEST_JUDGED or np.count_nonzero(np.bincount(sample[measured])) < FEWEST_LEVELS:
        return False
    own, shown = (-real[sample], 1 - table[sample]) if inverted else (real[sample], table[sample])
    own = np.where(measured, own - own[measured].min(), 0) / max(np.ptp(own[measured]), 1e-9)
    top = _top_below_labels(own)
    shown_tissue = shown[measured & (own > 0.1 * top) & (own <= top)]
    return bool(
        np.ptp(shown[measured]) < SQUEEZED
        or np.count_nonzero(shown_tissue > 0.99) > 0.8 * shown_tissue.size
        or np.count_nonzero(shown_tissue < 0.01) > 0.95 * shown_tissue.size
        or (top < SQUEEZED and np.ptp(shown[measured & (own <= top)]) < 0.1)
    )


def is_negative(table: np.ndarray, patterns: np.ndarray) -> bool:
    """Whether the even background around the tissue is bright rather than dark."""
    if min(patterns.shape) < SMALLEST_JUDGED:
        return False
    shown = table[_sample(patterns)].astype(np.float32)
    # A frame or canvas of either colour says nothing about the film on it.
    x, y, width, height = cv2.boundingRect((np.abs(shown - shown[0, 0]) > 0.002).view(np.uint8))
    if min(width, height) < SMALLEST_JUDGED // 2:
        return False
    film = cv2.normalize(cv2.blur(shown[y : y + height, x : x + width], (2, 2)), np.empty(0), 0, 1, cv2.NORM_MINMAX)
    even = cv2.morphologyEx(film, cv2.MORPH_GRADIENT, NEIGHBOURS) < 0.02
    bright, dark = even & (film > 0.75), even & (film < 0.25)
    rows, columns = height // 5, width // 5
    corners = np.ix_(np.r_[:rows, -rows:0], np.r_[:columns, -columns:0])
    # An implant is even and bright too, but not in the corners; the pectoral muscle is, but it is small.
    return all(bright[part].mean() > 1.5 * dark[part].mean() + 0.05 for part in (corners, np.s_[:]))


def _sample(patterns: np.ndarray) -> np.ndarray:
    rows, columns = (max(1, side // SAMPLE_SIDE) for side in patterns.shape)
    return patterns[rows // 2 :: rows, columns // 2 :: columns].astype(np.intp)


def _extremes(real: np.ndarray, patterns: np.ndarray, padding: np.ndarray) -> tuple[float, float]:
    low, high = int(patterns.min()), int(patterns.max())
    between = np.diff(real[low : high + 1])
    # Counting every pattern is slow, and needed only with padding or where values do not follow the patterns' order.
    if padding.any() or between.min(initial=0) < 0 < between.max(initial=0):
        occurring = real[(np.bincount(patterns.ravel(), minlength=len(real)) > 0) & ~padding]
    else:
        occurring = real[[low, high]]
    return (float(occurring.min()), float(occurring.max())) if occurring.size else (0, 0)


def _top_below_labels(shares: np.ndarray) -> float:
    """How far up the range the tissue reaches, if the upper half holds only labels or specks. Otherwise 1."""
    upper = shares > 0.5
    drawn = np.count_nonzero(shares == shares.max()) > np.count_nonzero(upper) / 3
    if upper.mean() > 0.02 and not drawn:
        return 1
    top = float(cv2.erode(np.where(upper, 0, shares), NEIGHBOURS).max())
    return top if len(np.unique(shares[shares <= top])) >= FEWEST_LEVELS else 1
