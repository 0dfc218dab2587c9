"""A label of 1 (malignant, or died) or 0, and a probability of the former."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncobench.errors import InputError
from oncobench.storage.files import Json
from oncobench.storage.user_table import UserTable
from oncobench.tasks.base import CALIBRATION, Columns, Estimates, Judging, Panel, Task, Timing, net_benefit
from oncobench.tasks.outcomes import NO_FOLLOW_UP, OUTCOMES, label_at, read_follow_up
from oncobench.tasks.roc import auc, auc_within, ranking_measures, ratio
from oncobench.tasks.slopes import logistic_slope

if TYPE_CHECKING:
    from torch import Tensor


class Binary(Task):
    """Classification into two classes."""

    outcome = ("label",)
    scores = ("probability",)
    decisions = ("prediction", "threshold")
    headline = {
        "auc": "AUC",
        "f1": "F1",
        "bacc": "Balanced accuracy",
        "sensitivity": "Sensitivity",
        "specificity": "Specificity",
    }
    compared = ("auc", "bacc", "f1")
    further = {"brier": "Brier score", **CALIBRATION}
    chance = 0.5
    rebalances = True
    ratio_name = "odds ratio"

    def read_outcome(self, table: UserTable, timing: Timing) -> dict[str, pd.Series]:
        if timing.censor_at_days:
            raise InputError(f"{table.path}: the config's censor_at_days would have no effect on a binary label.")
        if "label" in table:
            if timing.horizon_days:
                raise InputError(
                    f"{table.path}: the config's horizon_days would have no effect, as this table has a column "
                    "'label'. Remove the key, or give 'time' and 'event' in place of that column."
                )
            return {"label": table.choice("label", OUTCOMES)}
        if "time" not in table or "event" not in table:
            raise InputError(f"{table.path}: the column 'label' is missing. Give it, or both 'time' and 'event'.")
        time, event = read_follow_up(table)
        label, excluded = label_at(time, event, timing.horizon), pd.Series(NO_FOLLOW_UP, time.index)
        excluded[time.notna() & (event == 0)] = f"censored before day {timing.horizon:g}"
        return {"label": label, "excluded": excluded.where(label.isna(), "")}

    def strata(self, samples: pd.DataFrame) -> pd.Series:
        return samples.label.astype(float)

    def loss(self, output: "Tensor", batch: Mapping[str, "Tensor"]) -> "Tensor":
        return output.logaddexp(output.new_zeros(())) - batch["label"] * output

    def scores_of(self, output: "Tensor", settled: Json) -> dict[str, "Tensor"]:
        return {"probability": output.double().sigmoid()}

    def surprise(self, targets: Columns, output: np.ndarray) -> float:
        return float((np.logaddexp(0, output) - targets["label"] * output).sum())

    def ranks(self, targets: Columns, output: np.ndarray) -> float:
        return auc(targets["label"], output)

    def merit(self, targets: Columns, output: np.ndarray) -> float:
        """Balanced accuracy, as published."""
        return auc(targets["label"], (output >= 0) * 1.0)

    def regress(self, columns: np.ndarray, targets: Columns, strength: float, lasso: bool) -> tuple[np.ndarray, float]:
        """Class-balanced, so a score of 0 says nothing either way."""
        from sklearn.linear_model import LogisticRegression  # slow to import, and not needed to predict

        if len(np.unique(targets["label"])) < 2:
            return np.zeros(columns.shape[1]), 0.0
        options = {"l1_ratio": 1, "solver": "liblinear", "intercept_scaling": 10, "random_state": 0} if lasso else {}
        fitted = LogisticRegression(C=strength, class_weight="balanced", max_iter=1000, **options)
        return fitted.fit(columns, targets["label"]).coef_[0], fitted.intercept_[0]

    def covariance(self, columns: np.ndarray, targets: Columns, output: np.ndarray, strength: float) -> np.ndarray:
        """The sandwich estimate, since weighting the classes makes the likelihood's own curvature misleading."""
        labels, chances, design = targets["label"], 1 / (1 + np.exp(-output)), np.c_[columns, np.ones(len(output))]
        weights = len(labels) / 2 / np.bincount(labels)[labels]
        ridge = np.diag([1 / strength] * columns.shape[1] + [0])
        inverse = np.linalg.pinv((design.T * weights * chances * (1 - chances)) @ design + ridge)
        return np.asarray(inverse @ ((design.T * (weights * (labels - chances)) ** 2) @ design + ridge) @ inverse)[
            :-1, :-1
        ]

    def rate(self, values: np.ndarray, targets: Columns, known: np.ndarray) -> pd.DataFrame:
        from oncobench.tasks.calibration import calibrate  # SciPy's optimisers are slow to import

        scores = pd.DataFrame({"risk_score": values, "probability": np.nan})
        if len(np.unique(targets["label"])) < 2:
            return self.decide(scores, np.nan)
        middle, spread = known.mean(), known.std() or 1
        slope, intercept, threshold = calibrate((known - middle) / spread, targets["label"], targets["label"].mean())
        odds = slope * (values - middle) / spread + intercept
        return self.decide(scores.assign(probability=1 / (1 + np.exp(-odds))), threshold)

    def validate(self, targets: Columns, scores: Columns) -> tuple[float, float]:
        labels, probability = targets["label"], scores["probability"]
        surprise = -np.log(np.where(labels == 1, probability, 1 - probability).clip(1e-7))
        balanced = np.mean([surprise[labels == label].mean() for label in np.unique(labels)])
        return auc(labels, probability), float(balanced)

    def read_scores(self, table: UserTable, outcomes: pd.DataFrame) -> pd.DataFrame:
        probability, stated = table.numbers("probability"), table.numbers("label")
        table.refuse(~probability.between(0, 1), "probability", "is not between 0 and 1")
        table.refuse(
            stated.notna() & (stated != outcomes.label),
            "label",
            "differs from the cohort's, where 1 is malignant or died",
        )
        scores = self.decide(probability.to_frame("probability"), table.numbers("threshold").fillna(0.5))
        if "prediction" in table:
            scores["prediction"] = table.choice("prediction", {"0": 0, "1": 1})
        return scores

    def measures(self, run: pd.DataFrame, judging: Judging) -> Callable[[np.ndarray], Estimates]:
        ill, flagged = run.label.to_numpy(int), run.prediction.to_numpy(float, na_value=np.nan)
        probability, everyone = run.probability.to_numpy(float), np.ones(len(run))
        # Each of these is one weighted sum divided by another.
        fractions = {
            "f1": (2 * ill * flagged, ill + flagged),
            "sensitivity": (ill * flagged, ill),
            "specificity": ((1 - ill) * (1 - flagged), 1 - ill),
            "ppv": (ill * flagged, flagged),
            "npv": ((1 - ill) * (1 - flagged), 1 - flagged),
            "positive_rate": (flagged, everyone),
            "brier": ((probability - ill) ** 2, everyone),
            "observed_expected": (ill, probability),
        }
        for threshold in judging.thresholds:
            treated = np.heaviside(probability - threshold, 0)
            fractions[f"net_benefit_{threshold:g}"] = treated * net_benefit(ill, 1 - ill, threshold), everyone
        terms = np.array([term for pair in fractions.values() for term in pair], float)
        ranked = run.get("risk_score", run.probability).to_numpy(float)
        fits = list(run.groupby("fold").indices.values()) if judging.within_folds else []
        slope = logistic_slope(ill, probability) if judging.slope else None

        def estimate(weights: np.ndarray) -> Estimates:
            sums = terms @ weights
            found = dict(zip(["auc", "average_precision"], ranking_measures(ill, ranked, weights), strict=True))
            found |= dict(zip(fractions, ratio(sums[::2], sums[1::2]), strict=True))
            found |= auc_within(ill, ranked, weights, fits) if fits else {}
            found |= {"calibration_slope": slope(weights)} if slope else {}
            return found | {"bacc": (found["sensitivity"] + found["specificity"]) / 2}

        return estimate

    def trials(self, run: pd.DataFrame) -> dict[str, int]:
        healthy, ill = (run.patient_id[run.label == label].nunique() for label in (0, 1))
        counts = dict.fromkeys(["auc", "bacc"], min(healthy, ill))
        counts |= dict.fromkeys(["sensitivity", "sensitivity_at_fixed", "f1", "average_precision"], ill)
        counts |= {name: run.patient_id[run.prediction == call].nunique() for name, call in (("ppv", 1), ("npv", 0))}
        return counts | dict.fromkeys(["specificity", "specificity_at_fixed"], healthy)

    def fault(self, run: pd.DataFrame) -> str:
        return "predicts one class for everyone" if run.prediction.nunique() == 1 < run.label.nunique() else ""

    def at_operating_point(self, run: pd.DataFrame, validation: pd.DataFrame, specificity: float) -> pd.DataFrame:
        healthy = validation[(validation.label == 0) & validation.probability.notna()]
        if healthy.empty:
            return run[[]]
        cut_off = run.fold.map(healthy.groupby("fold").probability.quantile(specificity, interpolation="higher"))
        return run[[]].assign(
            sensitivity_at_fixed=(run.probability > cut_off).where(cut_off.notna() & (run.label == 1)),
            specificity_at_fixed=(run.probability <= cut_off).where(cut_off.notna() & (run.label == 0)),
        )

    def baseline(self, positives: int, samples: int) -> tuple[str, dict[str, float]]:
        f1 = 2 * positives / (samples + positives)
        return "always positive", {"auc": 0.5, "f1": f1, "bacc": 0.5, "sensitivity": 1, "specificity": 0}

    def curves(self, runs: Mapping[str, list[pd.DataFrame]], positive: str) -> list[Panel]:
        from oncobench.tasks.binary_curves import binary_curves  # scikit-learn is slow to import

        return binary_curves(runs, positive)
