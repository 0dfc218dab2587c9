"""Every metric for every resample of patients at once. Resample 0 is the test set itself."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from oncobench.tasks.base import Estimates, Judging, Task
from oncobench.tasks.roc import ratio

CELLS_PER_BLOCK = 500_000  # keeps the working arrays in the processor's cache
Z = 1.959964  # the normal distribution's 97.5th percentile


class Resamples:
    """The same draws serve all models and seeds, which is what pairs their comparisons."""

    def __init__(
        self, patients: pd.Series, count: int, task: Task, seed: int = 0, folds: pd.Series | None = None
    ) -> None:
        """Given each sample's fold, patients are drawn within their folds, and ranked within them."""
        self.task, self.within_folds = task, folds is not None
        self.patients = pd.Index(np.sort(patients.unique()))
        total, rng = len(self.patients), np.random.default_rng(seed)
        self.counts = np.ones((total, count + 1), np.uint8)
        groups = np.zeros(total) if folds is None else folds.groupby(patients).first()[self.patients].to_numpy()
        for members in (np.flatnonzero(groups == group) for group in np.unique(groups)):
            size = len(members)
            for draw in range(1, count + 1):
                self.counts[members, draw] = np.bincount(rng.integers(size, size=size), minlength=size)

    def estimate(
        self, table: pd.DataFrame, averaged: Sequence[str] = (), thresholds: Sequence[float] = (), slope: bool = False
    ) -> Estimates:
        """The task's metrics of a table of predictions, and the means of its `averaged` columns."""
        rows = self.patients.get_indexer(table.patient_id)
        measure = self.task.measures(table, Judging(tuple(thresholds), self.within_folds, slope))
        values = table[list(averaged)].to_numpy(float).T
        known, values = (~np.isnan(values)).astype(float), np.nan_to_num(values)
        step, blocks = max(16, CELLS_PER_BLOCK // max(1, len(rows))), []
        for start in range(0, self.counts.shape[1], step):
            weights = self.counts[rows, start : start + step].astype(float)
            blocks.append(measure(weights) | dict(zip(averaged, ratio(values @ weights, known @ weights), strict=True)))
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def over_seeds(runs: list[np.ndarray]) -> np.ndarray:
    """The mean over the seeds in which a value is defined."""
    stacked = np.array(runs)
    return ratio(np.nansum(stacked, 0), (~np.isnan(stacked)).sum(0))


def interval(estimates: np.ndarray, trials: int = 0) -> tuple[float, float]:
    """The 95% percentile interval, over the resamples in which the metric is defined.

    Resampling cannot draw a mistake that the test set lacks. So where the interval of a share of `trials` patients has
    no width, or reaches 0 or 1, it is widened to Wilson's. Any other interval without width is left undefined.
    """
    defined = estimates[1:][~np.isnan(estimates[1:])]
    if np.isnan(estimates[0]) or not len(defined):
        return np.nan, np.nan
    low, high = map(float, np.percentile(defined, [2.5, 97.5]))
    if trials and (np.isclose(low, high) or np.isclose(low, 0) or np.isclose(high, 1)):
        wider = _wilson(float(estimates[0]), trials)
        return min(low, wider[0]), max(high, wider[1])
    return (np.nan, np.nan) if np.isclose(low, high, atol=0) else (low, high)


def _wilson(share: float, trials: int) -> tuple[float, float]:
    pull = Z**2 / trials
    reach = math.sqrt(pull * max(0, share * (1 - share)) + pull**2 / 4)
    return max(0, (share + pull / 2 - reach) / (1 + pull)), min(1, (share + pull / 2 + reach) / (1 + pull))
