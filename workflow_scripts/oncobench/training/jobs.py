"""Training, piloting and predicting, each defined once for every study."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from oncobench.config.keys import ModelSpec
from oncobench.config.settings import Values
from oncobench.workflow.job import Job, Output, Stage
from oncobench.workflow.keys import Trace

if TYPE_CHECKING:
    from oncobench.training.predictions import Scorer, StoredModel
    from oncobench.training.runs import Lesson, Training

LEARNING = ("torch", "timm", "numpy", "scipy", "scikit-learn")


@dataclass(frozen=True)
class ModelInputs(ABC):
    """The files from which a study feeds a model. Subclasses add them as fields."""

    @abstractmethod
    def training(self, lesson: "Lesson", trace: Trace) -> "Training":
        """How to build each fold's model and data."""

    @abstractmethod
    def scorer(self, model: "StoredModel", samples: int) -> "Scorer":
        """A trained model, ready to score about so many samples with each fold."""


@dataclass(frozen=True)
class Learn(Job):
    """What training and its pilot have in common."""

    blinded: Path
    model_inputs: ModelInputs
    spec: ModelSpec
    seed: int
    study: str
    task: str


@dataclass(frozen=True)
class Train(Learn):
    """Trains one model and seed over all folds, into the folder `model`."""

    stage = Stage("train", 4, LEARNING, "torch")

    trained = Output("{job}/trained.json")  # stands for the folder, which Snakemake must never delete
    history = Output("{job}/history.csv")

    @property
    def rule(self) -> str:
        return f"train_{self.study}"

    def run(self, trace: Trace) -> None:
        from oncobench.training.runs import train

        train(self, trace)


@dataclass(frozen=True)
class ChooseCandidate(Job):
    """Makes the folder `model` from the trained candidates of `tune`."""

    stage = Stage("train", 1, LEARNING, "torch")
    blinded: Path
    model_inputs: ModelInputs
    file: str
    candidates: list[Path]
    tuned: list[Values]  # what sets each candidate apart

    trained = Output("{job}/trained.json")
    history = Output("{job}/history.csv")
    tuning = Output("{job}/tuning.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.training.tuning import choose_candidate

        choose_candidate(self, trace)


@dataclass(frozen=True)
class Pilot(Learn):
    """Estimates the hours and memory of a training."""

    stage = Stage("pilot", 1, LEARNING, "torch", always=True)
    seeds: int  # times the candidates, if it is tuned

    estimate = Output("pilot/{job}.csv")

    @property
    def rule(self) -> str:
        return f"pilot_{self.study}"

    def run(self, trace: Trace) -> None:
        from oncobench.training.pilot import pilot

        pilot(self, trace)


@dataclass(frozen=True)
class Predict(Job):
    """Scores the validation and test samples."""

    stage = Stage("predict", 3, LEARNING, "torch")
    trained: Path
    file: str  # of a user's model
    blinded: Path
    manifest: Path
    model_inputs: ModelInputs
    study: str
    disjoint: Path | None = None  # for a borrowed model, the check that it knows none of these patients

    predictions = Output("{job}/predictions.csv")
    validation = Output("{job}/validation.csv")

    @property
    def rule(self) -> str:
        return f"predict_{self.study}"

    def run(self, trace: Trace) -> None:
        from oncobench.training.predictions import write_predictions

        write_predictions(self)


def model_folder(trained: Path) -> Path:
    """The folder that a `trained.json` stands for."""
    return trained.with_name("model")
