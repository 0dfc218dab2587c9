"""Drawing patients into sides, so that a change to one patient moves at most two others.

Each patient has a lot between 0 and 1, from their ID and the seed alone. Within a class, patients stand in the order
of their lots. Each border between sides depends only on how many lots fall into its own stretch of that line, so a
patient who joins or leaves a class moves one border, by one place. Exact quotas would move several borders at once.

`labels` holds each patient's class, by their ID.
"""

import hashlib
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd


def draw_split(labels: pd.Series, test_share: float, validation_share: float, seed: int) -> pd.Series:
    """Test patients come from the low end of the line, and validation patients from the high end."""
    # The stretch that decides the test set must not depend on the validation share.
    low = (1 + test_share) / 2 if validation_share and test_share else float(test_share > 0)
    sides = pd.Series("train", labels.index)
    for lots in _lines(labels, seed):
        below = int((lots < low).sum())
        tested = _quota(test_share, below / (low or 1), len(lots))
        validated = _quota(
            validation_share * (1 - test_share), (len(lots) - below) / (1 - low or 1), len(lots) - tested
        )
        sides[lots.index[:tested]] = "test"
        sides[lots.index[len(lots) - validated :]] = "validation"
    return sides


def draw_folds(labels: pd.Series, folds: int, validation_share: float, seed: int) -> list[pd.Series]:
    """Each fold tests one stretch of the line, and validates on the patients who follow it."""
    drawn = [pd.Series("train", labels.index) for _ in range(folds)]
    for lots in _lines(labels, seed):
        stretches = np.split(lots.index.to_numpy(), _borders(lots.to_numpy(), folds))
        wanted = (validation_share * (folds - 1) - np.arange(folds - 1)).clip(0, 1)  # of each following stretch
        for fold, sides in enumerate(drawn):
            following = stretches[fold + 1 :] + stretches[:fold]
            count = sum(share * len(stretch) for share, stretch in zip(wanted, following, strict=True))
            others = np.concatenate(following)
            sides[stretches[fold]] = "test"
            sides[others[: _quota(1, count, len(others))]] = "validation"
    return drawn


def draw_published_validation(labels: pd.Series, share: float, seed: int) -> pd.Series:
    """The authors' shuffle of a given training set, which any change to the cohort redraws."""
    sides = pd.Series("train", labels.index)
    for label in (0, 1):
        patients = labels.index[labels == label]
        shuffled = patients[np.random.RandomState(seed).permutation(len(patients))]
        sides[shuffled[: _quota(share, len(patients), len(patients))]] = "validation"
    return sides


def _lines(labels: pd.Series, seed: int) -> Iterator[pd.Series]:
    digests = (hashlib.sha256(f"{seed}/{patient}".encode()).digest() for patient in labels.index)
    lots = pd.Series([int.from_bytes(digest[:6]) / 2**48 for digest in digests], labels.index, float)
    for _, own in lots.groupby(labels):
        yield own.sort_values()


def _quota(share: float, patients: float, available: int) -> int:
    """At least one patient if any are wanted, but never the last of a class."""
    return max(0, min(max(share > 0, math.ceil(round(share * patients, 9))), available - 1))


def _borders(lots: np.ndarray, folds: int) -> list[int]:
    """Equal stretches, widened where a fold would get less than half of its fair share of the class."""
    fewest = min(len(lots) // folds, math.ceil(len(lots) / folds / 2))
    borders = [0]
    for fold in range(1, folds):
        natural = int(np.searchsorted(lots, fold / folds))
        borders.append(min(max(natural, borders[-1] + fewest), len(lots) - fewest * (folds - fold)))
    return borders[1:]
