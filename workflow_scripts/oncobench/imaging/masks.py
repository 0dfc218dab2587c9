"""Lesion masks."""

import numpy as np

from oncobench.imaging.mammogram import open_image


def read_mask(path: str) -> np.ndarray | None:
    """0 and 1, or None if the picture is not two-valued. JPEG masks are blurred at their edges."""
    stored = open_image(path).stored
    top = int(stored.max())
    marked, certain = (np.count_nonzero(stored > int(share * top)) for share in (0.15, 0.85))
    return (stored > top // 2).view(np.uint8) if certain >= 0.8 * marked else None
