"""What a kind of outcome decides. Losses use only a tensor's own methods, so that metrics need no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from oncobench.config.registry import TASKS
from oncobench.errors import InputError
from oncobench.storage.user_table import UserTable

if TYPE_CHECKING:
    from torch import Tensor

Columns = Mapping[str, np.ndarray]
Estimates = dict[str, np.ndarray]  # each metric's value in every resample
HIDDEN = -1  # the label of a sample whose outcome a model may not see


@dataclass
class Panel:
    """One chart of the report: a line per model, and a line for chance."""

    title: str
    across: str
    up: str
    lines: dict[str, tuple[np.ndarray, np.ndarray]]
    chance: tuple[list[float], list[float]]
    marker: str = ""


class Task(ABC):
    """A kind of outcome. The tables that it is given have a row per sample."""

    outcome: ClassVar[tuple[str, ...]]  # columns of the manifest, hidden from training for test samples
    scores: ClassVar[tuple[str, ...]]  # what a model gives for each sample
    decisions: ClassVar[tuple[str, ...]] = ()  # what `decide` adds to them
    headline: ClassVar[dict[str, str]]  # the main metrics with their titles; models are ranked by the first
    compared: ClassVar[tuple[str, ...]]  # the metrics of the paired comparisons
    chance: ClassVar[float]  # of the first metric

    @property
    def lead(self) -> str:
        """The metric that ranks models, and that chooses an epoch on validation."""
        return next(iter(self.headline))

    @property
    def prediction_columns(self) -> list[str]:
        """Of `predictions.csv`."""
        return ["sample_id", "patient_id", "fold", *self.outcome, *self.scores, *self.decisions]

    @abstractmethod
    def read_outcome(self, table: UserTable, horizon_days: float | None) -> dict[str, pd.Series]:
        """The outcome columns from a user's table of patients, and optionally the reason why one is `excluded`."""

    @abstractmethod
    def strata(self, samples: pd.DataFrame) -> pd.Series:
        """1 for the worse outcome, 0 for the better and NaN for none. Splits, batches and the audit go by it."""

    def targets(self, samples: pd.DataFrame) -> dict[str, np.ndarray]:
        """The outcome as a batch holds it. `label` is always the stratum."""
        columns = {name: samples[name].to_numpy(np.float32, copy=True) for name in self.outcome}
        return columns | {"label": self.strata(samples).fillna(HIDDEN).to_numpy(int, copy=True)}

    @abstractmethod
    def loss(self, output: "Tensor", batch: Mapping[str, "Tensor"]) -> "Tensor":
        """Each sample's loss, from a network's one number per sample."""

    @abstractmethod
    def scores_of(self, output: "Tensor") -> dict[str, "Tensor"]:
        """The `scores` that a network's output stands for."""

    @abstractmethod
    def validate(self, targets: Columns, scores: Columns) -> tuple[float, float]:
        """The lead metric, which is NaN where undefined and better where higher, and a loss that breaks its ties."""

    def decide(self, scores: pd.DataFrame, threshold: float | pd.Series) -> pd.DataFrame:
        """The scores with their `decisions`."""
        return scores

    def read_scores(self, table: UserTable, outcomes: pd.DataFrame) -> pd.DataFrame:
        """Scores and decisions from another tool's table. `outcomes` are the cohort's, row by row."""
        for name in self.scores:
            table.refuse(table.numbers(name).isna(), name, "is empty, but every row needs one")
        return pd.DataFrame({name: table.numbers(name) for name in self.scores})

    @abstractmethod
    def measures(self, run: pd.DataFrame) -> Callable[[np.ndarray], Estimates]:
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


@cache
def task_named(name: str) -> Task:
    """The registered task of that name."""
    if name not in TASKS:
        raise InputError(f"This release of oncobench knows no task '{name}'. Upgrade it.")
    task: Task = resolve_name(TASKS[name])()
    return task
