"""The config's keys with their types, ranges and defaults. docs/config.md explains them."""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from oncobench.config.ranges import Count, Range, Seed
from oncobench.config.registry import SOURCES
from oncobench.config.settings import ModelSettings, Values

SPLIT_KEYS = ("folds", "split_seed", "test_share", "validation_share", "splits", "split_by")
MOST_CANDIDATES = 100


@dataclass(frozen=True)
class ModelSpec:
    """What to train: a built-in `module` or a user's `file`, with every setting."""

    module: str
    file: str
    settings: Values


@dataclass
class Entry:
    """One of a cohort's models: one to train, another tool's table, another cohort's model, or a column."""

    name: str
    model: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    file: str = ""
    conda: str = ""
    predictions: str = ""
    patches: str = ""
    trained_on: str = ""
    column: str = ""
    tune: dict[str, list[Any]] = field(default_factory=dict)
    candidates: list[Values] = field(default_factory=list, init=False)  # each combination of `tune`
    spec: ModelSpec | None = field(default=None, init=False)  # of a model that is trained here
    active: set[str] = field(default_factory=set, init=False)  # the settings that have an effect


@dataclass(frozen=True)
class Phantoms:
    """The size and seed of a synthetic cohort."""

    patients: Annotated[int, Range(10, 100_000)] = 200
    seed: Count = 1


@dataclass(frozen=True)
class Download:
    """How much of a dataset to fetch, and from where."""

    patients: Count = 0
    mirror: str = ""


@dataclass(frozen=True)
class SplitBy:
    """Each value of the column is left out in turn, unless the test patients are those from some value on."""

    column: str
    test_from: Any = None


@dataclass
class Cohort:
    """The keys that every cohort has. Each study's subclass adds its own."""

    default_models: ClassVar[tuple[str, ...]]
    own_model_settings: ClassVar[type[ModelSettings]] = ModelSettings  # what a user's model has besides its own
    takes_patches: ClassVar[bool] = False
    inherited: ClassVar[tuple[str, ...]] = ("task", "decision_thresholds")  # by a cohort that only borrows models

    source: str
    path: str = ""
    like: str = ""
    task: str = ""
    protocol: Literal["strict", "published"] = "strict"
    folds: Annotated[int, Range(1, 20)] = 1
    split_seed: Seed = 8
    test_share: Annotated[float, Range(0, 0.9)] = 0.2
    validation_share: Annotated[float, Range(0, 0.5)] = 0.1
    splits: str = ""
    split_by: SplitBy | None = None
    score_on: Literal["test", "validation"] = "test"
    subgroups: list[str] = field(default_factory=list)
    decision_thresholds: list[Annotated[float, Range(above=0, below=1)]] = field(
        default_factory=lambda: [0.1, 0.2, 0.5]
    )
    accept: list[str] = field(default_factory=list)
    shards: Annotated[int, Range(1, 256)] = 8
    params: dict[str, Any] = field(default_factory=dict)
    models: list[Any] | None = None
    phantoms: Phantoms | None = None
    download: Download = Download()

    name: str = field(default="", init=False)
    given: set[str] = field(default_factory=set, init=False)  # the keys that are not left to their defaults
    stated: set[str] = field(default_factory=set, init=False)  # those of them that the user wrote for this cohort
    entries: dict[str, Entry] = field(default_factory=dict, init=False)

    @property
    def study(self) -> str:
        return SOURCES[self.source].study

    @property
    def source_options(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in SOURCES[self.source].options}

    @property
    def is_external(self) -> bool:
        """Whether it only tests other cohorts' models, so that every patient is a test patient."""
        borrowed = [bool(entry.trained_on) for entry in self.entries.values() if not entry.column]
        return bool(borrowed) and all(borrowed)

    @property
    def left_out_in_turn(self) -> str:
        """The column whose values are the folds, if there is one."""
        by = self.split_by
        return by.column if by and by.test_from is None and not self.is_external else ""

    @property
    def named_columns(self) -> list[str]:
        """Those that the split, the subgroups or an entry reads."""
        scores = [entry.column for entry in self.entries.values() if entry.column]
        return sorted({*self.subgroups, *scores, *([self.split_by.column] if self.split_by else [])})

    def settle(self, where: str) -> None:
        """Fill in the defaults that depend on other keys, and refuse keys that do not go together."""

    def variant(self, settings: Values) -> tuple[str, Values]:
        """Which literal in a model's file holds its defaults for this cohort, and the defaults of all such models."""
        return "", {}

    def shared_params(self) -> set[str]:
        """The keys of `params` that have an effect."""
        return {name for entry in self.entries.values() for name in entry.active}

    def encoders(self) -> set[str]:
        """The names of the pretrained weights that it can use."""
        return set()

    def must_match_lender(self) -> dict[str, object]:
        """What must be the same in a cohort whose model this one borrows."""
        return {}

    def idle(self) -> dict[str, str]:
        """The keys that have no effect beside the others, each with the reason."""
        source = SOURCES[self.source]
        foreign = {name for other in SOURCES.values() for name in other.options} - {*source.options, "task"}
        idle = dict.fromkeys(foreign, f"the source {self.source} does not read it")
        if not source.download:
            idle["download"] = "there is nothing to fetch for a table of your own"
        if self.path:
            idle["phantoms"] = "the cohort has a path"
        if self.folds > 1:
            idle["test_share"] = "with folds, every patient is tested once"
        if self.split_by:
            idle |= dict.fromkeys(["folds", "test_share", "splits"], "`split_by` decides who is tested")
        if self.is_external:
            idle |= dict.fromkeys([*SPLIT_KEYS, "score_on"], "a cohort that only borrows models is tested whole")
        return idle


@dataclass
class Config:
    """The top-level keys."""

    run: list[str] = field(default_factory=lambda: ["demo-mammography", "demo-kidney"])
    data: str = "data"
    results: str = "results"
    seeds: list[Seed] = field(default_factory=lambda: [8, 24, 80])
    device: Literal["auto", "cpu", "cuda"] = "auto"
    torch_build: Literal["pypi", "cpu", "cu126", "cu130"] = "pypi"
    max_job_minutes: Annotated[int, Range(1, 100_000)] = 1440
    weights: dict[str, str] = field(default_factory=dict)
    resamples: Annotated[int, Range(100, 100_000)] = 2000
    specificity: Annotated[float, Range(above=0, below=1)] = 0.9
    published_figures: str = ""
    cohorts: dict[str, Cohort] = field(default_factory=dict)  # those in `run`, and those whose models they borrow

    def seeds_of(self, entry: Entry) -> list[int]:
        """One table is one run: repeating it under each seed would fake a deviation of zero."""
        once = entry.column or (entry.predictions and "{seed}" not in entry.predictions)
        return self.seeds[:1] if once else self.seeds
