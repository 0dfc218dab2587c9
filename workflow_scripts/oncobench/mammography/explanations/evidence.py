"""What any model's explanations come down to: scores, patch centres and class weights."""

from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

from oncobench.storage.files import atomic


def _nothing() -> np.ndarray:
    return np.empty(0)


@dataclass
class Evidence:
    """One fold's test images. The fields from `names` on are filled for prototype models only."""

    samples: np.ndarray
    probability: np.ndarray
    prediction: np.ndarray
    scores: np.ndarray  # images x patches
    centres: np.ndarray  # images x patches x (x, y)
    weights: np.ndarray  # 2 x patches
    names: np.ndarray = field(default_factory=_nothing)
    pictures: np.ndarray = field(default_factory=_nothing)
    source_samples: np.ndarray = field(default_factory=_nothing)  # the training image that each is a patch of
    source_centres: np.ndarray = field(default_factory=_nothing)
    nearest_samples: np.ndarray = field(default_factory=_nothing)  # prototypes x k, among training images
    nearest_scores: np.ndarray = field(default_factory=_nothing)
    nearest_centres: np.ndarray = field(default_factory=_nothing)

    @property
    def has_prototypes(self) -> bool:
        return len(self.names) > 0


def rank_patches(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One image's patches by falling contribution to one class. Exact zeros are dropped."""
    contributions = scores * weights
    order = np.argsort(-contributions, kind="stable")
    return order[contributions[order] != 0]


def top_images(scores: np.ndarray, count: int) -> np.ndarray:
    """For each prototype, the rows that score highest. Ties go to the earlier row."""
    return np.argsort(-scores, axis=0, kind="stable")[:count].T


def save_evidence(folds: list[Evidence], path: Path) -> None:
    """All folds in one file, without pickles."""
    arrays = {f"{fold}/{name}": value for fold, evidence in enumerate(folds) for name, value in vars(evidence).items()}
    with atomic(path) as scratch:
        np.savez(scratch, allow_pickle=False, **arrays)


def load_evidence(path: Path) -> list[Evidence]:
    """The folds that `save_evidence` stored."""
    names = [item.name for item in fields(Evidence)]
    with np.load(path) as arrays:
        return [Evidence(*(arrays[f"{fold}/{name}"] for name in names)) for fold in range(len(arrays) // len(names))]
