"""What a kind of input decides. Planning imports a study, so its methods import heavy code when they are called."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic

from oncobench.cohorts.findings import Finding
from oncobench.cohorts.jobs import IndexDataset, InspectShard
from oncobench.cohorts.plan import CohortPlan, Explained, Keys, PlannedRun
from oncobench.config.keys import ModelSpec
from oncobench.config.registry import STUDIES
from oncobench.errors import InputError
from oncobench.training.jobs import ModelInputs
from oncobench.workflow.job import Needs

if TYPE_CHECKING:
    import pandas as pd

    from oncobench.training.predictions import NewSamples


@dataclass(frozen=True)
class Cell:
    """Figures as a reader sees them, with later lines as small print, and as a CSV file holds them."""

    text: str
    numbers: dict[str, Any]  # by what each adds to its column's name

    def __str__(self) -> str:
        return self.text


@dataclass
class Table:
    """A table of the report, of `Cell`s and plain text."""

    name: str
    heading: str
    note: str
    cells: "pd.DataFrame"


@dataclass
class Picture:
    """A picture in the report, with its `data:` address."""

    address: str
    caption: str


@dataclass
class Illustration:
    """What one model looked at: some cases, and its most decisive prototypes if it has any."""

    model: str
    legend: str
    cases: list[Picture]
    gallery: list[Picture] = field(default_factory=list)
    prototypes: int = 0
    file: str = ""  # the figure that shows them all


@dataclass(frozen=True)
class Presentation:
    """A study's words for the report. A subclass adds the files that its further tables and pictures come from."""

    unit: str = "patients"  # what a sample is
    classes: tuple[str, str] = ("negative", "positive")
    positives: str = "are positive"  # completes "Of 100 test patients, 20 ..."
    tags: tuple[str, ...] = ()
    outcome: str = "the label"  # completes "The models predict ..."
    published_note: str = ""
    probing: str = ""  # how faithfulness was tested

    def methods(self) -> list[str]:
        """How samples became the models' input."""
        return []

    def counts(self, samples: "pd.Series") -> list[str]:
        """What else these samples bring, for the flow diagram."""
        return []

    def left_out(self) -> list[str]:
        """What was set aside besides whole samples."""
        return []

    def tables(self) -> list[Table]:
        """Tables of its own."""
        return []

    def explanation_tables(self, ratio_name: str) -> list[Table]:
        """Those among them that explain the models. `ratio_name` is the task's."""
        return []

    def illustrations(self, manifest: "pd.DataFrame", figure_path: Callable[[str], Path]) -> list[Illustration]:
        """`figure_path` says where to save a figure of some name."""
        return []


@dataclass(frozen=True)
class NewInputs:
    """What `oncobench predict` was asked to score."""

    paths: list[Path]
    scans: str | None
    pixel_aspect: float | None
    pictures: Path  # a folder for explanations
    scratch: Path


class Study(ABC, Generic[Keys]):
    """How samples become model input, and how models are explained."""

    keys: type[Keys]

    def store_name(self, cohort: Keys) -> str:
        """Names the settings that `inspect` reads."""
        return "files"

    @abstractmethod
    def inspect(self, plan: CohortPlan[Keys], index: IndexDataset, shard: int) -> InspectShard:
        """The job that opens one shard's files. Its name is `STORE/shardN`."""

    def plan_sheet(self, plan: CohortPlan[Keys]) -> None:
        """Add the job that draws the contact sheet, if there is something to show."""

    @abstractmethod
    def model_inputs(self, plan: CohortPlan[Keys], spec: ModelSpec, seed: int) -> ModelInputs:
        """What a model reads in this cohort, after adding the jobs that make it."""

    @abstractmethod
    def borrowed_inputs(self, plan: CohortPlan[Keys], lender: Keys, spec: ModelSpec) -> ModelInputs:
        """The same for a model that was trained on another cohort. Nothing may be fitted for it here."""

    def needs(self, plan: CohortPlan[Keys], spec: ModelSpec) -> Needs:
        """Of the jobs that train or apply a model. Small networks run fastest as many single-threaded jobs."""
        return Needs(3000, 240, gpu=plan.uses_gpu(False))

    def explain(self, plan: CohortPlan[Keys], run: PlannedRun) -> Explained:
        """Add the jobs that explain one run."""
        return Explained()

    def presentation(self, plan: CohortPlan[Keys], runs: list[PlannedRun]) -> Presentation:
        """How the report speaks of this cohort."""
        return Presentation()

    def audit_columns(self, samples: "pd.DataFrame", inspected: "pd.DataFrame") -> tuple["pd.DataFrame", set[str]]:
        """Facts about each sample's files that could be shortcuts, and those of them that models read."""
        return samples[[]], set()

    def findings(self, samples: "pd.DataFrame", inspected: "pd.DataFrame", splits: "pd.DataFrame") -> Iterator[Finding]:
        """What else the audit should say."""
        yield from ()

    def subgroups(self, tested: "pd.DataFrame", lesions_or_scans: "pd.DataFrame") -> "pd.DataFrame":
        """Columns to score test samples by: of words for subgroups, and of truth values for single subsets."""
        return tested[[]]

    def coarser_units(self, run: "pd.DataFrame", tested: "pd.DataFrame") -> Iterator[tuple[str, "pd.DataFrame"]]:
        """The predictions again, for groups of samples that are judged together."""
        yield from ()

    def new_samples(self, model: Path, given: NewInputs, device: str) -> "NewSamples":
        """Put samples that are in no cohort through the stages that a cohort's go through."""
        raise InputError(f"{model}: models of this study cannot score new samples.")


@cache
def study_named(name: str) -> Study[Any]:
    """The registered study of that name."""
    if name not in STUDIES:
        raise InputError(f"This release of oncobench knows no study '{name}'. Upgrade it.")
    study: Study[Any] = resolve_name(STUDIES[name])()
    return study
