"""The time to an event, which may be censored, and a risk of the event by a horizon."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncobench.errors import InputError, ModelError
from oncobench.storage.files import Json
from oncobench.storage.user_table import UserTable
from oncobench.tasks.base import CALIBRATION, Columns, Concern, Estimates, Judging, Panel, Task, Timing
from oncobench.tasks.cox import RiskSets
from oncobench.tasks.follow_up import concordance
from oncobench.tasks.outcomes import NO_FOLLOW_UP, label_at, read_follow_up
from oncobench.tasks.roc import auc
from oncobench.tasks.survival_curves import overall_risk, risk_groups, survival_curves
from oncobench.tasks.survival_measures import SurvivalMeasures, horizon_of

if TYPE_CHECKING:
    from torch import Tensor

FEWEST_AT_RISK = 10
LONGEST_IN_MONTHS = 250  # follow-up that ends within so many "days" was probably not counted in days
INVERTED = 0.65  # the chance that a patient with the event was followed for longer than one without


class Survival(Task):
    """A model's number is a log hazard ratio. No censored patient is left out."""

    outcome = ("label", "time", "event", "horizon_days")
    scores = ("risk_score", "probability")
    decisions = ("prediction", "threshold")
    headline = {"c_index": "Harrell's C", "c_index_uno": "Uno's C", "auc": "AUC at the horizon", "brier": "Brier score"}
    further = {"ipa": "Index of prediction accuracy", **CALIBRATION}
    compared = ("c_index", "auc", "brier")
    lower_is_better = ("brier",)
    chance = 0.5
    needed_strata = {1: "uncensored"}
    within_folds = True
    methods = (
        "Censored patients were kept, and measures at the horizon were weighted by the inverse chance of censoring.",
        "Concordance compared only patients who were scored by the same fit.",
    )
    ratio_name = "hazard ratio"

    def read_outcome(self, table: UserTable, timing: Timing) -> dict[str, pd.Series]:
        for name in ("time", "event"):
            if name not in table:
                raise InputError(f"{table.path}: the column '{name}' is missing, and the task survival needs it.")
        time, event = read_follow_up(table)
        if end := timing.censor_at_days:
            time, event = time.clip(upper=end), event.mask(time > end, 0)
        unknown = time.isna() | event.isna()
        columns = {"label": label_at(time, event, timing.horizon), "time": time, "event": event}
        return {name: values.mask(unknown) for name, values in columns.items()} | {
            "horizon_days": pd.Series(timing.horizon, time.index),
            "excluded": unknown.map({True: NO_FOLLOW_UP, False: ""}),
        }

    def strata(self, samples: pd.DataFrame) -> pd.Series:
        return samples.event.astype(float)

    def wording(self, classes: tuple[str, str], positives: str) -> tuple[tuple[str, str], str]:
        return ("censored", "with the event"), "had the event"

    def question(self, samples: pd.DataFrame, outcome: str) -> str:
        return f"the time to the event, and its risk within {samples.horizon_days.max():,g} days"

    def risk(self, run: pd.DataFrame) -> float:
        return overall_risk(run)

    def concerns(self, samples: pd.DataFrame) -> Iterator[Concern]:
        time, event, horizon = samples.time, samples.event.to_numpy(int), horizon_of(samples)
        if zeros := int((time == 0).sum()):
            yield Concern(f"Patients whose follow-up lasted zero days: {zeros:,}. They are kept.")
        at_risk, in_days = int((time >= horizon).sum()), "`time` must be in days, not in months or years."
        if not at_risk:
            cause = f"The longest follow-up is {time.max():g} days, so no risk can be given for day {horizon:g}."
            yield Concern(f"{cause} {in_days} If it is, lower `horizon_days`.", stops=True)
        elif time.max() <= LONGEST_IN_MONTHS:
            yield Concern(f"The longest follow-up is only {time.max():g} days. {in_days}")
        if 0 < at_risk < max(FEWEST_AT_RISK, 0.1 * len(time)):
            yield Concern(f"Only {at_risk:,} of {len(time):,} patients are at risk at day {horizon:g}, the horizon.")
        if not (event & (time <= horizon)).any():
            yield Concern(f"No event falls within the horizon of {horizon:g} days. Raise `horizon_days`.", stops=True)
        if min(event.sum(), (1 - event).sum()) >= FEWEST_AT_RISK and auc(event, time.to_numpy()) > INVERTED:
            yield Concern(
                "Patients with the event were followed for longer than the censored ones, so `event` may be "
                "inverted. It must be 1 for the event and 0 for censoring."
            )

    def loss(self, output: "Tensor", batch: Mapping[str, "Tensor"]) -> "Tensor":
        """Cox's partial likelihood within the batch."""
        left_before = batch["time"] < batch["time"][:, None]
        return batch["event"] * (output[..., None, :].masked_fill(left_before, -1e4).logsumexp(-1) - output)

    def surprise(self, targets: Columns, output: np.ndarray) -> float:
        return RiskSets(targets["time"], targets["event"]).surprise(output)[0]

    def ranks(self, targets: Columns, output: np.ndarray) -> float:
        return concordance(targets["time"], targets["event"], output)

    def regress(self, columns: np.ndarray, targets: Columns, strength: float, lasso: bool) -> tuple[np.ndarray, float]:
        return RiskSets(targets["time"], targets["event"]).fit(columns, 1 / strength, lasso), 0.0

    def covariance(self, columns: np.ndarray, targets: Columns, output: np.ndarray, strength: float) -> np.ndarray:
        information = RiskSets(targets["time"], targets["event"]).information(columns, output)
        # A constant column has no coefficient, and must not make the others look uncertain.
        information += np.diag(1 / strength + ~columns.any(0))
        if len(information) and np.linalg.cond(information) > 1e9:
            raise ModelError(
                "some predictors follow from others, or separate the outcomes. Drop them, or give a penalty."
            )
        return np.linalg.inv(information)

    def settle(self, targets: Columns, outputs: Callable[[], np.ndarray]) -> Json:
        """The baseline hazard, and the median risk, which divides the risk groups."""
        scores, horizon = outputs(), float(targets["horizon_days"].max())
        if not (targets["event"] * (targets["time"] <= horizon)).any():
            raise ModelError(f"none of its training patients has the event within {horizon:g} days.")
        baseline = RiskSets(targets["time"], targets["event"]).log_hazard(scores, horizon)
        risks = np.unique(_risk(scores + baseline))
        # Halfway to the next patient's risk, so that rounding cannot move those at the median, who may be many.
        above = np.searchsorted(risks, np.median(_risk(scores + baseline)), "right").clip(max=len(risks) - 1)
        return {"baseline": baseline, "threshold": float(risks[max(0, above - 1) : above + 1].mean())}

    def scores_of(self, output: "Tensor", settled: Json) -> dict[str, "Tensor"]:
        hazard = (output.double() + settled.get("baseline", 0)).exp()
        return {"risk_score": output.double(), "probability": -(-hazard).expm1()}

    def rate(self, values: np.ndarray, targets: Columns, known: np.ndarray) -> pd.DataFrame:
        if not len(known):
            return self.decide(pd.DataFrame({"risk_score": values, "probability": np.nan}), np.nan)
        middle, spread = known.mean(), known.std() or 1
        slope = max(1e-6, self.regress((known[:, None] - middle) / spread, targets, 1, False)[0].item()) / spread
        settled, scores = self.settle(targets, lambda: slope * (known - middle)), slope * (values - middle)
        risks = pd.DataFrame({"risk_score": scores, "probability": _risk(scores + settled["baseline"])})
        return self.decide(risks, settled["threshold"])

    def validate(self, targets: Columns, scores: Columns) -> tuple[float, float]:
        output = scores["risk_score"]
        return self.ranks(targets, output), self.surprise(targets, output) / max(1, float(targets["event"].sum()))

    def read_scores(self, table: UserTable, outcomes: pd.DataFrame) -> pd.DataFrame:
        scores = super().read_scores(table, outcomes)
        table.refuse(~scores.probability.between(0, 1), "probability", "is not between 0 and 1")
        return self.decide(scores, table.numbers("threshold").fillna(0.5))

    def measures(self, run: pd.DataFrame, judging: Judging) -> Callable[[np.ndarray], Estimates]:
        return SurvivalMeasures(run, judging)

    def trials(self, run: pd.DataFrame) -> dict[str, int]:
        return dict.fromkeys(["c_index", "c_index_uno", "auc"], int(run.event.sum()))

    def fault(self, run: pd.DataFrame) -> str:
        return "gives everyone the same risk" if run.groupby("fold").risk_score.nunique().max() == 1 < len(run) else ""

    def curves(self, runs: Mapping[str, list[pd.DataFrame]], positive: str) -> list[Panel]:
        return survival_curves(runs)

    def curves_of_each(self, runs: Mapping[str, list[pd.DataFrame]]) -> list[Panel]:
        return [risk_groups(model, seeds[0]) for model, seeds in runs.items() if seeds[0].prediction.notna().all()]


def _risk(log_hazard: np.ndarray) -> np.ndarray:
    return np.asarray(-np.expm1(-np.exp(log_hazard)))
