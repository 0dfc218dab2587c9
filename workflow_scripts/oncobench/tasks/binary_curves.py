"""ROC, precision and calibration curves, averaged over seeds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from oncobench.tasks.base import Panel

GRID = np.linspace(0, 1, 201)
DIAGONAL = [0.0, 1.0], [0.0, 1.0]


def binary_curves(runs: Mapping[str, list[pd.DataFrame]], positive: str) -> list[Panel]:
    """A model whose test samples hold one class has no line."""
    prevalence = max((seeds[0] for seeds in runs.values()), key=len).label.mean()
    roc = Panel("ROC", "1 − specificity", "Sensitivity", {}, DIAGONAL)
    precision = Panel("Precision and recall", "Recall", "Precision", {}, ([0, 1], [prevalence] * 2))
    calibration = Panel("Calibration", "Predicted probability", f"Share {positive}", {}, DIAGONAL, marker="o")
    for model, all_seeds in runs.items():
        seeds = [run for run in all_seeds if run.label.nunique() == 2]
        if not seeds:
            continue
        found = np.mean([np.interp(GRID, *roc_curve(run.label, run.probability)[:2]) for run in seeds], 0)
        roc.lines[model] = np.append(0, GRID), np.append(0, found)
        traced = [precision_recall_curve(run.label, run.probability) for run in seeds]
        right = [values[::-1][np.searchsorted(recall[::-1], GRID[1:])] for values, recall, _ in traced]
        precision.lines[model] = GRID[1:], np.mean(right, 0)
        pooled, bins = pd.concat(seeds), int(np.clip(len(seeds[0]) // 25, 3, 10))
        observed, predicted = calibration_curve(pooled.label, pooled.probability, n_bins=bins, strategy="quantile")
        calibration.lines[model] = predicted, observed
    return [roc, precision, calibration]
