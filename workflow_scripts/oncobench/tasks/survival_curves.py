"""Calibration at the horizon, decision curves, and Kaplan-Meier curves by risk group."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from oncobench.tasks.base import CALIBRATED, DIAGONAL, THRESHOLDS, Panel, decision_panel
from oncobench.tasks.follow_up import KaplanMeier
from oncobench.tasks.survival_measures import horizon_of

DAYS_PER_YEAR = 365.25
PATIENTS_PER_POINT = 40


def _observed(run: pd.DataFrame, members: np.ndarray) -> np.ndarray:
    """The risk by the horizon in each group, which is a column of `members`."""
    return KaplanMeier(run.time.to_numpy(), run.event.to_numpy() == 1).risk(members * 1.0, horizon_of(run))


def overall_risk(run: pd.DataFrame) -> float:
    """By the horizon."""
    return float(_observed(run, np.ones((len(run), 1)))[0])


def survival_curves(runs: Mapping[str, list[pd.DataFrame]]) -> list[Panel]:
    """A score without probabilities has no line."""
    whole = max((seeds[0] for seeds in runs.values()), key=len)
    by = f"by day {horizon_of(whole):,.0f}"
    calibration = Panel(
        "Calibration", f"Predicted risk {by}", f"Observed risk {by}", CALIBRATED, {}, DIAGONAL, marker="o"
    )
    decisions = decision_panel(overall_risk(whole))
    for model, seeds in runs.items():
        if seeds[0].probability.isna().any():
            continue
        pooled = pd.concat(seeds)
        count = int(np.clip(len(seeds[0]) // PATIENTS_PER_POINT, 3, 10))
        groups = pd.get_dummies(np.ceil(count * pooled.probability.rank(pct=True))).to_numpy()
        calibration.lines[model] = pooled.probability.to_numpy() @ groups / groups.sum(0), _observed(pooled, groups)
        treated = pooled.probability.to_numpy()[:, None] > THRESHOLDS
        decisions.add_benefit(model, treated.mean(0), treated.mean(0) * np.nan_to_num(_observed(pooled, treated)))
    return [calibration, decisions]


def risk_groups(model: str, run: pd.DataFrame) -> Panel:
    """The groups were divided at the median risk of the training patients."""
    years = run.time / DAYS_PER_YEAR
    caption = "Kaplan-Meier curves for the first seed. The groups were divided at the training patients' median risk."
    panel = Panel(model, "Years", "Share without the event", caption, {}, steps=True, span=(0, float(years.max())))
    for group, rows in years.groupby(run.prediction.map({0: "lower risk", 1: "higher risk"})):
        curve = KaplanMeier(rows.to_numpy(), run.event[rows.index].to_numpy() == 1)
        shares = curve.steps(np.ones((len(rows), 1)))[:, 0].cumprod()
        panel.lines[str(group)] = np.append(0, curve.times), np.append(1, shares)
        panel.followed[str(group)] = rows.to_numpy()
    return panel
