"""Calibration slopes, for many weightings of the same samples at once. Below 1, predictions are too extreme."""

from collections.abc import Callable

import numpy as np

Measure = Callable[[np.ndarray], np.ndarray]
Step = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from parameters and weights to Newton's change
MOST_STEPS = 20
SETTLED = 1e-3  # the step after this one would be about its square


def logistic_slope(labels: np.ndarray, probability: np.ndarray) -> Measure:
    """Of the outcome's log-odds on the predicted ones."""
    kept = probability.clip(1e-12, 1 - 1e-12)
    odds, spread = _standardised(np.log(kept / (1 - kept)))
    powers = odds ** np.arange(3)[:, None]

    def step(found: np.ndarray, weights: np.ndarray) -> np.ndarray:
        chances = 1 / (1 + np.exp(-powers[:2].T @ found[::-1]))
        expected = weights * chances
        level, tilt = (powers[:2] * labels) @ weights - powers[:2] @ expected
        ones, mixed, squares = powers @ (expected * (1 - chances))
        return np.array([ones * tilt - mixed * level, squares * level - mixed * tilt]) / (ones * squares - mixed**2)

    return _slope(step, 2, len(labels), spread)


def cox_slope(time: np.ndarray, event: np.ndarray, score: np.ndarray, fits: list[np.ndarray]) -> Measure:
    """Of a Cox model on the score, with Breslow's ties and a baseline for the patients of each fit."""
    values, spread = _standardised(score)
    orders = [rows[np.argsort(-time[rows], kind="stable")] for rows in fits]

    def step(found: np.ndarray, weights: np.ndarray) -> np.ndarray:
        tilt, curvature = np.zeros((2, 1, weights.shape[1]))
        for order in orders:
            own, cases = values[order, None], order[event[order]]
            last = np.searchsorted(-time[order], -time[cases], "right") - 1
            hazards = weights[order] * np.exp(own * found)
            total, first, second = (part.cumsum(0)[last] for part in (hazards, hazards * own, hazards * own**2))
            total = np.maximum(total, 1e-300)
            tilt += (weights[cases] * (values[cases, None] - first / total)).sum(0)
            curvature += (weights[cases] * (second / total - (first / total) ** 2)).sum(0)
        return tilt / np.where(curvature > 1e-9, curvature, np.nan)

    return _slope(step, 1, len(time), spread)


def _standardised(values: np.ndarray) -> tuple[np.ndarray, float]:
    spread = float(values.std()) if np.ptp(values) else np.nan
    return (values - values.mean()) / spread, spread


def _slope(step: Step, parameters: int, samples: int, spread: float) -> Measure:
    start = np.nan_to_num(_newton(step, np.zeros((parameters, 1)), np.ones((samples, 1))))
    return lambda weights: _newton(step, start, weights)[0] / spread


def _newton(step: Step, start: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """NaN where it does not settle, as when the scores separate the outcomes perfectly."""
    found, moving = start.repeat(weights.shape[1], 1), np.arange(weights.shape[1])
    for _ in range(MOST_STEPS):
        with np.errstate(all="ignore"):
            change = step(found[:, moving], weights.take(moving, 1))
            size = np.abs(change).max(0)
            found[:, moving] += change / np.maximum(size, 1)
        if not len(moving := moving[size > SETTLED]):
            break
    found[:, moving] = np.nan
    return found
