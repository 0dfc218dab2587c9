"""Whether the highlighted patches are what drove a prediction, tested on the pixels."""

from collections.abc import Callable

import cv2
import numpy as np

from oncobench.imaging.geometry import box_iou, cut, distinct_boxes, patch_size, random_patches

REMOVED_PATCHES = 3
SHIFT_SHARE = 0.005  # of the image's height: half a cell at the published size
NOISE_LEVELS = 2.0
MEASURES = ["deletion", "random_deletion", "faithfulness", "stability"]
# Takes an image and a class. Gives that class's probability and the patches that speak for it, best first.
Explainer = Callable[[np.ndarray, int], tuple[float, np.ndarray]]


def measure_faithfulness(
    explain: Explainer,
    image: np.ndarray,
    verdict: int,
    probability: float,
    patches: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, float]:
    """`probability` and `patches` are what `explain` gives for the untouched image and its verdict."""
    if not len(patches):
        return {}
    top = patches[distinct_boxes(patches, REMOVED_PATCHES)]
    deletion, control = (
        probability - explain(fill_from_surroundings(image, boxes), verdict)[0]
        for boxes in (top, random_patches(image, (len(top),), rng))
    )
    shift = rng.choice([-1, 1], 2) * max(1, round(SHIFT_SHARE * len(image)))
    moved = explain(_disturb(image, shift, rng), verdict)[1]
    stability = float(box_iou(top[0], moved[0] - np.tile(shift, 2))) if len(moved) else 0.0
    return dict(zip(MEASURES, [deletion, control, deletion - control, stability], strict=True))


def fill_from_surroundings(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Replace the tissue in the boxes by a distance-weighted mean of the tissue around them."""
    hole = np.zeros(image.shape, bool)
    for box in boxes:
        cut(hole, box)[:] = True
    known = ((image > 0) & ~hole).astype(np.float32)
    reach = max(patch_size(image.shape)) // 2 * 2 + 1

    def spread(values: np.ndarray) -> np.ndarray:
        return cv2.blur(cv2.blur(values, (reach, reach)), (reach, reach))

    filling = spread(known * image) / np.maximum(spread(known), 1e-6)
    return np.where(hole & (image > 0), filling.round().clip(1, 255), image).astype(np.uint8)


def _disturb(image: np.ndarray, shift: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    noisy = np.where(image > 0, (image + rng.normal(0, NOISE_LEVELS, image.shape)).round().clip(1, 255), 0).astype(
        np.uint8
    )
    return cv2.warpAffine(noisy, np.column_stack([np.eye(2), shift]), image.shape[::-1], flags=cv2.INTER_NEAREST)
