"""From a model's evidence to log-odds that hold for validation samples."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit


def calibrate(evidence: np.ndarray, labels: np.ndarray, prevalence: float) -> tuple[float, float, float]:
    """Platt's slope and intercept, and the threshold that is best for balanced accuracy: the share of positives.

    Few samples could reverse the ranking or separate perfectly. So the slope's logarithm has a standard normal prior,
    and the intercept has one around the `prevalence` in training, which also stands in where a class is missing.
    """
    start = np.array([0, logit(prevalence)])
    if len(set(labels)) < 2:
        return 1.0, float(start[1]), prevalence

    def surprise(point: np.ndarray) -> float:
        odds = np.exp(point[0]) * evidence + point[1]
        return float((np.logaddexp(0, odds) - labels * odds).sum() + np.square(point - start).sum() / 2)

    log_slope, intercept = minimize(surprise, start).x
    return float(np.exp(log_slope)), float(intercept), float(labels.mean())
