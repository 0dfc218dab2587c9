"""What a kind of outcome decides. Losses use only a tensor's own methods, so that metrics need no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from oncobench.config.registry import TASKS
from oncobench.errors import InputError, ModelError
from oncobench.storage.files import Json
from oncobench.storage.user_table import UserTable

if TYPE_CHECKING:
    from torch import Tensor

Columns = Mapping[str, np.ndarray]
Estimates = dict[str, np.ndarray]  # each metric's value in every resample
ONE_YEAR = 365
HIDDEN = -1  # the label of a sample whose outcome a model may not see


Line = tuple[np.ndarray, np.ndarray]
DIAGONAL = np.array([0.0, 1.0]), np.array([0.0, 1.0])
THRESHOLDS = np.linspace(0.01, 0.99, 99)
CALIBRATED = "Each point is a group of samples with like predictions. A calibrated model follows the dotted line."
CALIBRATION = {
    "observed_expected": "Observed / expected",
    "calibration_slope": "Calibration slope",
    "ppv": "PPV",
    "npv": "NPV",
}


@dataclass(frozen=True)
class Timing:
    """The cohort's keys that say when an outcome is read."""

    horizon_days: float | None = None
    censor_at_days: float | None = None

    @property
    def horizon(self) -> float:
        return self.horizon_days or ONE_YEAR


@dataclass(frozen=True)
class Judging:
    """What to measure besides the metrics that are always there."""

    thresholds: tuple[float, ...] = ()  # of net benefit
    within_folds: bool = False  # whether the folds differ so much that samples are ranked only within one
    slope: bool = False  # it costs more than all other metrics together


class Concern(NamedTuple):
    """Something about a cohort's outcomes for the audit to say."""

    text: str
    stops: bool = False


@dataclass
class Panel:
    """One chart of the report: a line per model or group, and one for chance."""

    title: str
    across: str
    up: str
    caption: str
    lines: dict[str, Line]
    chance: Line | None = None
    marker: str = ""
    needs_everyone: bool = False  # a line from fewer samples would mislead
    steps: bool = False
    span: tuple[float, float] = (0, 1)
    height: tuple[float, float] = (0, 1)
    followed: dict[str, np.ndarray] = field(default_factory=dict)  # for each line, where its patients leave

    def add_benefit(self, model: str, treated: np.ndarray, helped: np.ndarray) -> None:
        """A decision curve, from the shares at each of `THRESHOLDS` that are treated, and rightly so."""
        self.lines[model] = THRESHOLDS, net_benefit(helped, treated - helped, THRESHOLDS)


def among(targets: Columns, rows: np.ndarray) -> Columns:
    """The outcomes of some samples."""
    return {name: values[rows] for name, values in targets.items() if values.ndim == 1}


def net_benefit(helped: np.ndarray | float, harmed: np.ndarray | float, threshold: np.ndarray | float) -> np.ndarray:
    """True positives less false ones, which weigh as much as the odds at which one would treat."""
    return np.asarray(helped - harmed * threshold / (1 - threshold))


def decision_panel(risk: float) -> Panel:
    """Its line for chance is the better of treating everyone and treating nobody."""
    default = THRESHOLDS, net_benefit(risk, 1 - risk, THRESHOLDS).clip(0)
    caption = "Higher is better. The dotted line is the better of treating everyone and treating nobody."
    span, height = (0, min(1, 0.2 + 2 * risk)), (-0.15 * risk, max(0.01, 1.05 * risk))
    words = "Decision curve", "Risk at which one would treat", "Net benefit", caption
    return Panel(*words, {}, default, needs_everyone=True, span=span, height=height)


class Task(ABC):
    """A kind of outcome. The tables that it is given have a row per sample."""

    outcome: ClassVar[tuple[str, ...]]  # columns of the manifest, hidden from training for test samples
    scores: ClassVar[tuple[str, ...]]  # what a model gives for each sample
    decisions: ClassVar[tuple[str, ...]] = ()  # what `decide` adds to them
    headline: ClassVar[dict[str, str]]  # the main metrics with their titles; models are ranked by the first
    further: ClassVar[dict[str, str]] = {}  # those on calibration and decisions
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    compared: ClassVar[tuple[str, ...]]  # the metrics of the paired comparisons
    chance: ClassVar[float]  # of the first metric
    needed_strata: ClassVar[dict[int, str]] = {1: "positive", 0: "negative"}  # in training and in the test set
    within_folds: ClassVar[bool] = False  # whether scores from different fits may never be compared
    rebalances: ClassVar[bool] = False  # whether training may draw and weigh the strata unevenly
    methods: ClassVar[tuple[str, ...]] = ()  # sentences on its metrics
    ratio_name: ClassVar[str] = "ratio"  # of the exponential of a linear model's coefficient

    @property
    def lead(self) -> str:
        """The metric that ranks models, and that chooses an epoch on validation."""
        return next(iter(self.headline))

    @property
    def prediction_columns(self) -> list[str]:
        """Of `predictions.csv`."""
        return ["sample_id", "patient_id", "fold", *self.outcome, *self.scores, *self.decisions]

    @abstractmethod
    def read_outcome(self, table: UserTable, timing: Timing) -> dict[str, pd.Series]:
        """The outcome columns from a user's table of patients, and optionally the reason why one is `excluded`."""

    @abstractmethod
    def strata(self, samples: pd.DataFrame) -> pd.Series:
        """1 for the worse outcome, 0 for the better and NaN for none. Splits, batches and the audit go by it."""

    def wording(self, classes: tuple[str, str], positives: str) -> tuple[tuple[str, str], str]:
        """The strata's names and what the worse one did, given the study's words for them."""
        return classes, positives

    def question(self, samples: pd.DataFrame, outcome: str) -> str:
        """What the models predict, given the study's words for it."""
        return outcome

    def risk(self, run: pd.DataFrame) -> float:
        """The share of samples with the worse outcome."""
        return float(self.strata(run).mean())

    def concerns(self, samples: pd.DataFrame) -> Iterator[Concern]:
        """What looks wrong in the outcomes."""
        yield from ()

    def targets(self, samples: pd.DataFrame) -> dict[str, np.ndarray]:
        """The outcome as a batch holds it. `label` is always the stratum."""
        columns = {name: samples[name].to_numpy(np.float32, copy=True) for name in self.outcome}
        return columns | {"label": self.strata(samples).fillna(HIDDEN).to_numpy(int, copy=True)}

    @abstractmethod
    def loss(self, output: "Tensor", batch: Mapping[str, "Tensor"]) -> "Tensor":
        """Each sample's loss, from a network's one number per sample."""

    @abstractmethod
    def scores_of(self, output: "Tensor", settled: Json) -> dict[str, "Tensor"]:
        """The `scores` that a network's output stands for. During training, nothing is `settled` yet."""

    def settle(self, targets: Columns, outputs: Callable[[], np.ndarray]) -> Json:
        """What `scores_of` needs to know of a trained network's outputs in training, and perhaps a `threshold`."""
        return {}

    def surprise(self, targets: Columns, output: np.ndarray) -> float:
        """Minus the log-likelihood of a model's outputs."""
        raise ModelError("it cannot be trained for this task.")

    def ranks(self, targets: Columns, output: np.ndarray) -> float:
        """The lead metric of a model's outputs."""
        raise ModelError("it cannot be trained for this task.")

    def merit(self, targets: Columns, output: np.ndarray) -> float:
        """How much say a branch with these outputs deserves. Chance gets 0.5."""
        return self.ranks(targets, output)

    def regress(self, columns: np.ndarray, targets: Columns, strength: float, lasso: bool) -> tuple[np.ndarray, float]:
        """A linear model's coefficients and intercept. `strength` is one over the penalty."""
        raise ModelError("it cannot be trained for this task.")

    def covariance(self, columns: np.ndarray, targets: Columns, output: np.ndarray, strength: float) -> np.ndarray:
        """Of the coefficients that `regress` gives under a ridge penalty, whose scores are `output`."""
        raise ModelError("it cannot be trained for this task.")

    def rate(self, values: np.ndarray, targets: Columns, known: np.ndarray) -> pd.DataFrame:
        """Scores and decisions that rank as `values` do, calibrated on the `known` values of training samples."""
        raise ModelError("a column cannot be judged under this task.")

    @abstractmethod
    def validate(self, targets: Columns, scores: Columns) -> tuple[float, float]:
        """The lead metric, which is NaN where undefined and better where higher, and a loss that breaks its ties."""

    def decide(self, scores: pd.DataFrame, threshold: float | pd.Series) -> pd.DataFrame:
        """The scores with their `decisions`."""
        if not self.decisions:
            return scores
        flagged = (scores.probability >= threshold).astype("Int64").where(scores.probability.notna())
        return scores.assign(prediction=flagged, threshold=threshold)

    def read_scores(self, table: UserTable, outcomes: pd.DataFrame) -> pd.DataFrame:
        """Scores and decisions from another tool's table. `outcomes` are the cohort's, row by row."""
        for name in self.scores:
            table.refuse(table.numbers(name).isna(), name, "is empty, but every row needs one")
        return pd.DataFrame({name: table.numbers(name) for name in self.scores})

    @abstractmethod
    def measures(self, run: pd.DataFrame, judging: Judging) -> Callable[[np.ndarray], Estimates]:
        """A function from weights (samples x resamples) to every metric of these predictions."""

    def trials(self, run: pd.DataFrame) -> dict[str, int]:
        """For the metrics that are shares, how many patients each rests on."""
        return {}

    def fault(self, run: pd.DataFrame) -> str:
        """What makes these predictions useless whatever they score, as it completes "The model ..."."""
        return ""

    def at_operating_point(self, run: pd.DataFrame, validation: pd.DataFrame, specificity: float) -> pd.DataFrame:
        """Further metrics that are means over samples, as a column each."""
        return run[[]]

    def baseline(self, positives: int, samples: int) -> tuple[str, dict[str, float]]:
        """The name and the headline metrics of a model that looks at nothing."""
        return "chance", {self.lead: self.chance}

    def curves(self, runs: Mapping[str, list[pd.DataFrame]], positive: str) -> list[Panel]:
        """Charts of each model's predictions, given a table per seed. `positive` names the worse outcome."""
        return []

    def curves_of_each(self, runs: Mapping[str, list[pd.DataFrame]]) -> list[Panel]:
        """Charts that show one model each."""
        return []


def task_of(stated: str, samples: pd.DataFrame) -> Task:
    """The task that `task_for` names."""
    return task_named(task_for(stated, samples))


def task_for(stated: str, samples: pd.DataFrame) -> str:
    """The name of the stated task. Where none was stated, the table of samples shows which was read."""
    return stated or ("survival" if "event" in samples else "binary")


@cache
def task_named(name: str) -> Task:
    """The registered task of that name."""
    if name not in TASKS:
        raise InputError(f"This release of oncobench knows no task '{name}'. Upgrade it.")
    task: Task = resolve_name(TASKS[name])()
    return task
