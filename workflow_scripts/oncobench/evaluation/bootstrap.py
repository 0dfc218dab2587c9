"""Every metric for every resample of patients at once. Resample 0 is the test set itself."""

import numpy as np
import pandas as pd

from oncobench.tasks.roc import ranking_measures, ratio

CELLS_PER_BLOCK = 500_000  # keeps the working arrays in the processor's cache
Estimates = dict[str, np.ndarray]


class Resamples:
    """The same draws serve all models and seeds, which is what pairs their comparisons."""

    def __init__(self, patients: pd.Series, count: int, seed: int = 0) -> None:
        self.patients = pd.Index(np.sort(patients.unique()))
        total, rng = len(self.patients), np.random.default_rng(seed)
        self.counts = np.ones((total, count + 1), np.uint8)
        for draw in range(1, count + 1):
            self.counts[:, draw] = np.bincount(rng.integers(total, size=total), minlength=total)

    def estimate(self, table: pd.DataFrame, averaged: list[str] | None = None) -> Estimates:
        """`table` has patient_id, label, probability and prediction; `averaged` are per-sample scores."""
        rows, labels, scores = (
            self.patients.get_indexer(table.patient_id),
            table.label.to_numpy(int),
            table.probability.to_numpy(float),
        )
        terms = _terms(table, averaged or [])
        factors = np.array([factor for pair in terms.values() for factor in pair], float).reshape(
            2 * len(terms), len(table)
        )
        step, blocks = max(16, CELLS_PER_BLOCK // max(1, len(rows))), []
        for start in range(0, self.counts.shape[1], step):
            weights = self.counts[rows, start : start + step].astype(float)
            sums = factors @ weights
            blocks.append(np.vstack([*ranking_measures(labels, scores, weights), ratio(sums[::2], sums[1::2])]))
        found = dict(zip(["auc", "average_precision", *terms], np.hstack(blocks), strict=True))
        return found | {"bacc": (found["sensitivity"] + found["specificity"]) / 2}


def _terms(table: pd.DataFrame, averaged: list[str]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each of these metrics is one weighted sum divided by another."""
    ill, flagged = table.label.to_numpy(int), table.prediction.to_numpy(int)
    terms = {
        "f1": (2 * ill * flagged, ill + flagged),
        "sensitivity": (ill * flagged, ill),
        "specificity": ((1 - ill) * (1 - flagged), 1 - ill),
        "brier": ((table.probability.to_numpy(float) - ill) ** 2, np.ones(len(ill))),
    }
    for name in averaged:
        values = table[name].to_numpy(float)
        terms[name] = np.nan_to_num(values), ~np.isnan(values)
    return terms


def over_seeds(runs: list[np.ndarray]) -> np.ndarray:
    stacked = np.array(runs)
    return ratio(np.nansum(stacked, 0), (~np.isnan(stacked)).sum(0))


def interval(estimates: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval, over the resamples in which the metric is defined."""
    defined = estimates[1:][~np.isnan(estimates[1:])]
    if np.isnan(estimates[0]) or not len(defined):
        return np.nan, np.nan
    low, high = np.percentile(defined, [2.5, 97.5])
    return float(low), float(high)
