"""Every metric of predicted risks against censored follow-up. docs/measures.md defines them."""

import numpy as np
import pandas as pd

from oncobench.tasks.base import Estimates, Judging, net_benefit
from oncobench.tasks.follow_up import KaplanMeier, Pairs, Rivals
from oncobench.tasks.outcomes import last_day
from oncobench.tasks.roc import ratio
from oncobench.tasks.slopes import cox_slope


def horizon_of(run: pd.DataFrame) -> float:
    """In days."""
    return last_day(run.time.to_numpy(float), float(run.horizon_days.max()))


class SurvivalMeasures:
    """Scores from different fits have different offsets and scales, so patients are ranked only within a fold."""

    def __init__(self, run: pd.DataFrame, judging: Judging) -> None:
        self.time, score, self.risk = (run[name].to_numpy(float) for name in ("time", "risk_score", "probability"))
        self.event, self.horizon, self.judging = run.event.to_numpy() == 1, horizon_of(run), judging
        self.cases = self.event & (self.time <= self.horizon)
        self.controls = ~self.cases & (self.time >= self.horizon)
        self.flagged, self.curve = run.prediction.to_numpy(float, na_value=np.nan), KaplanMeier(self.time, self.event)
        folds = list(run.groupby("fold").indices.values())
        self.pairs = [(rows, Pairs(self.time[rows], self.event[rows], score[rows])) for rows in folds]
        self.at_horizon = [
            (cases, controls, Rivals(score[cases], score[controls], np.full(len(cases), len(controls))))
            for cases, controls in ((rows[self.cases[rows]], rows[self.controls[rows]]) for rows in folds)
        ]
        calibrated = judging.slope and not np.isnan(self.risk).any()
        self.slope = cox_slope(self.time, self.event, score, folds) if calibrated else None

    def __call__(self, weights: np.ndarray) -> Estimates:
        # Each patient whose state at the horizon is known also stands for like ones who were censored.
        followed = self.curve.still_followed(weights, np.minimum(self.time, self.horizon))
        stands_for = 1 / np.maximum(followed, 1e-12)
        found = self._ranking(weights, stands_for) | self._calibration(weights, weights * stands_for)
        return found | ({"calibration_slope": self.slope(weights)} if self.slope else {})

    def _ranking(self, weights: np.ndarray, stands_for: np.ndarray) -> Estimates:
        harrell, uno, auc = np.zeros((3, 2, weights.shape[1]))
        for rows, pairs in self.pairs:
            counts, cases = np.array(pairs(weights[rows])), rows[pairs.cases]
            harrell += counts.sum(1)
            uno += (counts * (stands_for[cases] ** 2 * self.cases[cases, None])).sum(1)
        for cases, controls, rivals in self.at_horizon:
            auc += (np.array(rivals(weights[controls])) * (weights[cases] * stands_for[cases])).sum(1)
        return {"c_index": ratio(*harrell), "c_index_uno": ratio(*uno), "auc": ratio(*auc), "pairs": harrell[1]}

    def _calibration(self, weights: np.ndarray, weighted: np.ndarray) -> Estimates:
        def observed(members: np.ndarray) -> np.ndarray:
            return self.curve.risk(weights * members[:, None], self.horizon)

        patients, risk = weights.sum(0), self.curve.risk(weights, self.horizon)
        brier = ratio((self.cases * (1 - self.risk) ** 2 + self.controls * self.risk**2) @ weighted, patients)
        found = {
            "brier": brier,
            "ipa": 1 - ratio(brier, risk * (1 - risk)),
            "observed_expected": ratio(risk * patients, self.risk @ weights),
            "ppv": observed(self.flagged),
            "npv": 1 - observed(1 - self.flagged),
        }
        for threshold in self.judging.thresholds:
            treated = self.risk > threshold
            share = ratio(treated @ weights, patients)
            helped = share * np.nan_to_num(observed(treated))
            found[f"net_benefit_{threshold:g}"] = net_benefit(helped, share - helped, threshold)
        # If nobody was followed up to the horizon, the risk by then is unknown.
        known = (self.controls @ weights > 0) & ~np.isnan(self.risk).any()
        return {name: np.where(known, values, np.nan) for name, values in found.items()}
