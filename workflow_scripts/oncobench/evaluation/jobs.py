"""The stages that turn predictions into metrics."""

from dataclasses import dataclass
from pathlib import Path

from oncobench.cohorts.plan import Explained
from oncobench.workflow.job import Job, Needs, Output, Shown, Stage, UserFile
from oncobench.workflow.keys import Trace


@dataclass(frozen=True)
class ImportPredictions(Job):
    """Checks another tool's predictions against the split."""

    stage = Stage("predict", 1, local=True)
    table: UserFile
    manifest: Path
    splits: Path
    task: str

    predictions = Output("{job}/predictions.csv")
    validation = Output("{job}/validation.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.evaluation.external import import_predictions

        import_predictions(self)


@dataclass(frozen=True)
class ScoreColumn(Job):
    """Turns an existing score or rating into predictions."""

    stage = Stage("predict", 1, ("scipy",), local=True)
    column: str
    manifest: Path
    blinded: Path
    task: str

    predictions = Output("{job}/predictions.csv")
    validation = Output("{job}/validation.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.evaluation.columns import score_column

        score_column(self)


@dataclass(frozen=True)
class RunTables:
    """What one model and seed gave."""

    model: str
    seed: int
    predictions: Path
    validation: Path
    explained: Explained = Explained()


@dataclass(frozen=True)
class ComputeMetrics(Job):
    """One cohort's metrics, intervals and comparisons."""

    stage = Stage("metrics", 3, ("numpy",), needs=Needs(4000, 120))
    manifest: Path
    splits: Path
    lesions_or_scans: Path
    runs: list[RunTables]
    study: str
    task: str
    protocol: str
    resamples: int
    specificity: float
    thresholds: list[float]
    subgroups: list[str]
    left_out_in_turn: str  # the column whose values are the folds

    metrics = Output("{job}/metrics.csv")
    summary = Output("{job}/summary.csv")
    comparisons = Output("{job}/comparisons.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.evaluation.metrics import write_metrics

        write_metrics(self)


@dataclass(frozen=True)
class GatherTables(Job):
    """Joins the cohorts' tables of one kind."""

    stage = Stage("metrics", 1, local=True)
    tables: list[Path]

    gathered = Output("{job}.csv", Shown("Results", "tables", "table"))

    def run(self, trace: Trace) -> None:
        from oncobench.storage.tables import read_csvs, write_csv

        write_csv(read_csvs(self.tables), self.gathered)
