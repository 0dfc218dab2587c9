"""A label of 1 (malignant, or died) or 0, and a probability of the former."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncobench.errors import InputError
from oncobench.storage.user_table import UserTable
from oncobench.tasks.base import Columns, Estimates, Panel, Task
from oncobench.tasks.roc import auc, ranking_measures, ratio

if TYPE_CHECKING:
    from torch import Tensor

OUTCOMES = {"died": 1, "dead": 1, "1": 1, "survived": 0, "alive": 0, "0": 0}
EVENTS = OUTCOMES | {"true": 1, "yes": 1, "false": 0, "no": 0, "censored": 0, "": float("nan")}
ONE_YEAR = 365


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
    chance = 0.5

    def read_outcome(self, table: UserTable, horizon_days: float | None) -> dict[str, pd.Series]:
        if "label" in table:
            if horizon_days:
                raise InputError(
                    f"{table.path}: the config's horizon_days would have no effect, as this table has a column "
                    "'label'. Remove the key, or give 'time' and 'event' in place of that column."
                )
            return {"label": table.choice("label", OUTCOMES)}
        if "time" not in table or "event" not in table:
            raise InputError(f"{table.path}: the column 'label' is missing. Give it, or both 'time' and 'event'.")
        time, event, horizon = table.numbers("time"), table.choice("event", EVENTS), horizon_days or ONE_YEAR
        table.refuse(time < 0, "time", "is negative")
        excluded = pd.Series("", time.index)
        excluded[(event == 0) & (time < horizon)] = f"censored before day {horizon:g}"
        excluded[time.isna() | (event.isna() & (time <= horizon))] = "no follow-up recorded"
        died = (event == 1) & (time <= horizon)
        return {"label": died.astype(float).where(excluded == ""), "excluded": excluded}

    def strata(self, samples: pd.DataFrame) -> pd.Series:
        return samples.label.astype(float)

    def loss(self, output: "Tensor", batch: Mapping[str, "Tensor"]) -> "Tensor":
        return output.logaddexp(output.new_zeros(())) - batch["label"] * output

    def scores_of(self, output: "Tensor") -> dict[str, "Tensor"]:
        return {"probability": output.double().sigmoid()}

    def validate(self, targets: Columns, scores: Columns) -> tuple[float, float]:
        labels, probability = targets["label"], scores["probability"]
        surprise = -np.log(np.where(labels == 1, probability, 1 - probability).clip(1e-7))
        balanced = np.mean([surprise[labels == label].mean() for label in np.unique(labels)])
        return auc(labels, probability), float(balanced)

    def decide(self, scores: pd.DataFrame, threshold: float | pd.Series) -> pd.DataFrame:
        flagged = (scores.probability >= threshold).astype("Int64").where(scores.probability.notna())
        return scores.assign(prediction=flagged, threshold=threshold)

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

    def measures(self, run: pd.DataFrame) -> Callable[[np.ndarray], Estimates]:
        ill, flagged = run.label.to_numpy(int), run.prediction.to_numpy(int)
        probability = run.probability.to_numpy(float)
        # Each of these is one weighted sum divided by another.
        fractions = {
            "f1": (2 * ill * flagged, ill + flagged),
            "sensitivity": (ill * flagged, ill),
            "specificity": ((1 - ill) * (1 - flagged), 1 - ill),
            "positive_rate": (flagged, np.ones(len(ill))),
            "brier": ((probability - ill) ** 2, np.ones(len(ill))),
        }
        terms = np.array([term for pair in fractions.values() for term in pair], float)

        def estimate(weights: np.ndarray) -> Estimates:
            sums = terms @ weights
            found = dict(zip(["auc", "average_precision"], ranking_measures(ill, probability, weights), strict=True))
            found |= dict(zip(fractions, ratio(sums[::2], sums[1::2]), strict=True))
            return found | {"bacc": (found["sensitivity"] + found["specificity"]) / 2}

        return estimate

    def trials(self, run: pd.DataFrame) -> dict[str, int]:
        healthy, ill = (run.patient_id[run.label == label].nunique() for label in (0, 1))
        counts = dict.fromkeys(["auc", "bacc"], min(healthy, ill))
        counts |= dict.fromkeys(["sensitivity", "sensitivity_at_fixed", "f1", "average_precision"], ill)
        return counts | dict.fromkeys(["specificity", "specificity_at_fixed"], healthy)

    def fault(self, run: pd.DataFrame) -> str:
        return "predicts one class for everyone" if run.prediction.nunique() == 1 < run.label.nunique() else ""

    def at_operating_point(self, run: pd.DataFrame, validation: pd.DataFrame, specificity: float) -> pd.DataFrame:
        healthy = validation[validation.label == 0]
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
