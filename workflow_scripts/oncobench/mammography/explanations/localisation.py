"""How well ranked patches fall on lesions."""

from collections.abc import Sequence

import numpy as np

from oncobench.imaging.geometry import areas, distinct_boxes, holds_centre, intersections, unpack_outline

DEPTHS = {"1": 1, "10": 10, "_all": None}
FALSE_ALARMS_PER_IMAGE = np.array([0.0625, 0.125, 0.25, 0.5, 1, 2, 4])
CANDIDATES = 10


def score_patches(patches: np.ndarray, lesions: np.ndarray, outlines: Sequence[str] = ()) -> dict[str, float]:
    """`patches` is rankings x patches x 4; several rankings, such as random ones, are averaged."""
    each = patches[:, :, None]
    scores = _overlap_scores(intersections(each, lesions), areas(each), areas(lesions))
    scores["pointing"] = float(holds_centre(lesions, each[:, :1]).any((1, 2)).mean())
    masked = [(box, unpack_outline(text, box)) for box, text in zip(lesions, outlines, strict=False) if text]
    if masked:
        shared = np.stack([_mask_within(patches, box, mask) for box, mask in masked], -1)
        by_mask = _overlap_scores(shared, areas(each), np.array([mask.sum() for _, mask in masked], float))
        scores |= {f"mask_{name}": value for name, value in by_mask.items()}
    return scores


def _overlap_scores(shared: np.ndarray, patch_areas: np.ndarray, lesion_areas: np.ndarray) -> dict[str, float]:
    both, scores = patch_areas + lesion_areas, {}
    for name, overlap in (("iou", shared / (both - shared)), ("dsc", 2 * shared / both)):
        for suffix, depth in DEPTHS.items():
            per_lesion = overlap[:, :depth].max(1, initial=0)
            scores[name + suffix] = float(per_lesion.max(1).mean())
            scores[f"{name}{suffix}_mean"] = float(per_lesion.mean())
    return scores


def _mask_within(patches: np.ndarray, box: np.ndarray, mask: np.ndarray) -> np.ndarray:
    summed = np.pad(mask.cumsum(0, dtype=np.int64).cumsum(1), ((1, 0), (1, 0)))
    x0, y0, x1, y1 = np.moveaxis(
        np.clip(np.rint(patches - np.tile(box[:2], 2)), 0, np.tile(mask.shape[::-1], 2)).astype(int), -1, 0
    )
    return summed[y1, x1] - summed[y0, x1] - summed[y1, x0] + summed[y0, x0]


def match_candidates(patches: np.ndarray, confidence: np.ndarray, lesions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The confidence at which each lesion is found (-inf for never), and that of each false alarm."""
    kept = distinct_boxes(patches, CANDIDATES)
    hits = holds_centre(lesions, patches[kept][:, None])
    return np.where(hits, confidence[kept][:, None], -np.inf).max(0, initial=-np.inf), confidence[kept][~hits.any(1)]


def froc(found: np.ndarray, false_alarms: np.ndarray, images: int) -> np.ndarray:
    """The share of lesions found at each allowance of false alarms per image."""
    if not len(found):
        return np.full(len(FALSE_ALARMS_PER_IMAGE), np.nan)
    falling = np.append(np.sort(false_alarms)[::-1], -np.inf)
    first_too_many = falling[np.minimum((FALSE_ALARMS_PER_IMAGE * images).astype(int), len(false_alarms))]
    return (found[:, None] > first_too_many).mean(0)
