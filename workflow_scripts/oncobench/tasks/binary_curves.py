"""ROC, precision, calibration and decision curves, averaged over seeds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from oncobench.tasks.base import CALIBRATED, DIAGONAL, THRESHOLDS, Panel, decision_panel

GRID = np.linspace(0, 1, 201)


def binary_curves(runs: Mapping[str, list[pd.DataFrame]], positive: str) -> list[Panel]:
    """A model whose test samples hold one class has no line."""
    prevalence = max((seeds[0] for seeds in runs.values()), key=len).label.mean()
    roc = Panel(
        "ROC", "1 − specificity", "Sensitivity", "Averaged over seeds. The dotted line is chance.", {}, DIAGONAL
    )
    precision = Panel(
        "Precision and recall",
        "Recall (sensitivity)",
        "Precision (PPV)",
        "The dotted line is chance.",
        {},
        (GRID, np.full(len(GRID), prevalence)),
    )
    calibration = Panel(
        "Calibration", "Predicted probability", f"Observed share: {positive}", CALIBRATED, {}, DIAGONAL, marker="o"
    )
    decisions = decision_panel(prevalence)
    for model, all_seeds in runs.items():
        seeds = [run for run in all_seeds if run.label.nunique() == 2]
        if not seeds:
            continue
        found = np.mean(
            [np.interp(GRID, *roc_curve(run.label, run.get("risk_score", run.probability))[:2]) for run in seeds], 0
        )
        roc.lines[model] = np.append(0, GRID), np.append(0, found)
        traced = [precision_recall_curve(run.label, run.get("risk_score", run.probability)) for run in seeds]
        right = [values[::-1][np.searchsorted(recall[::-1], GRID[1:])] for values, recall, _ in traced]
        precision.lines[model] = GRID[1:], np.mean(right, 0)
        pooled, bins = pd.concat(seeds), int(np.clip(len(seeds[0]) // 25, 3, 10))
        if pooled.probability.isna().any():
            continue
        treated = pooled.probability.to_numpy()[:, None] > THRESHOLDS
        decisions.add_benefit(model, treated.mean(0), pooled.label.to_numpy() @ treated / len(pooled))
        observed, predicted = calibration_curve(pooled.label, pooled.probability, n_bins=bins, strategy="quantile")
        calibration.lines[model] = predicted, observed
    return [roc, precision, calibration, decisions]
