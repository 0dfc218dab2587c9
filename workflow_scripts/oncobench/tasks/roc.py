"""Ranking measures for many weightings of the same samples at once."""

import numpy as np


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where the denominator is zero: an undefined measure is never reported as 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator > 0, numerator / denominator, np.nan)


def ranking_measures(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """AUC and average precision for each column of `weights` (samples x weightings)."""
    by_score = np.argsort(-scores, kind="stable")
    positives, negatives = (by_score[labels[by_score] == label] for label in (1, 0))
    found, false_alarms = (running_total(weights[rows]) for rows in (positives, negatives))
    ranks, positive_weights = -scores[positives], weights[positives]
    alarms_above = false_alarms[np.searchsorted(-scores[negatives], ranks, "left")]
    alarms_at = false_alarms[np.searchsorted(-scores[negatives], ranks, "right")]
    found_at = found[np.searchsorted(ranks, ranks, "right")]
    misranked = (positive_weights * (alarms_above + alarms_at)).sum(0, dtype=float) / 2
    precision = found_at / np.maximum(found_at + alarms_at, 1e-9)
    total = found[-1].astype(float)
    return (
        1 - ratio(misranked, total * false_alarms[-1]),
        ratio((positive_weights * precision).sum(0, dtype=float), total),
    )


def running_total(weights: np.ndarray) -> np.ndarray:
    """The sum of the rows before each one, and last of them all."""
    totals = np.zeros((len(weights) + 1, weights.shape[1]), weights.dtype)
    np.cumsum(weights, axis=0, out=totals[1:])
    return totals


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """NaN unless both classes occur."""
    return float(ranking_measures(labels, scores, np.ones((len(labels), 1)))[0][0])


def auc_within(
    labels: np.ndarray, scores: np.ndarray, weights: np.ndarray, groups: list[np.ndarray]
) -> dict[str, np.ndarray]:
    """The AUC over the pairs that lie within one group, and their number."""
    pairs = np.array([(labels[rows] @ weights[rows]) * ((1 - labels[rows]) @ weights[rows]) for rows in groups])
    aucs = [ranking_measures(labels[rows], scores[rows], weights[rows])[0] for rows in groups]
    return {"auc": ratio(np.nansum(pairs * aucs, 0), pairs.sum(0)), "pairs": pairs.sum(0)}
