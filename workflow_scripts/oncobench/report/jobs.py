"""The report: a section for each cohort, and the page that joins them."""

from dataclasses import dataclass
from pathlib import Path

from oncobench.cohorts.study import Presentation
from oncobench.config.keys import SplitBy
from oncobench.storage.files import Json
from oncobench.workflow.job import Job, Needs, Output, Shown, Stage, UserFile
from oncobench.workflow.keys import Trace


@dataclass(frozen=True)
class ReportedModel:
    """One entry's files, in the order of its seeds. Only a model that is trained here has the last two."""

    name: str
    origin: str  # of a model that is not trained here
    predictions: list[Path]
    trained: list[Path]
    histories: list[Path]


@dataclass(frozen=True)
class Design:
    """What the Methods say of how a cohort was studied."""

    source: str
    synthetic: bool
    task: str
    protocol: str
    split_by: SplitBy | None
    scored_on: str
    split_seed: int
    reuses_split: bool
    external: bool
    seeds: list[int]
    resamples: int
    specificity: float


@dataclass(frozen=True)
class DescribeCohort(Job):
    """Writes a cohort's own page, its part of the joint one, and its files in `figures/` and `tables/`."""

    stage = Stage("", 3, ("matplotlib", "scikit-learn"), needs=Needs(4000, 60))
    design: Design
    presentation: Presentation
    manifest: Path
    inspected: Path
    splits: Path
    audit: Path
    summary: Path
    comparisons: Path
    models: list[ReportedModel]
    lenders: dict[str, Path]  # the `blinded.csv` of each cohort whose model is scored here
    published_figures: UserFile | None

    section = Output("stores/sections/{job}/section.json")
    page = Output("{job}/report.html")  # outlasts a run of other cohorts
    bundled = Output("stores/sections/{job}/figures/", Shown("Figures", "figure", "{figure}", files="{figure}.pdf"))

    def run(self, trace: Trace) -> None:
        from oncobench.report.section import describe_cohort

        describe_cohort(self, trace)


@dataclass(frozen=True)
class WriteReport(Job):
    """Joins the sections."""

    stage = Stage("report", 3, local=True)
    sections: list[Path]
    config: Json

    page = Output("report.html", Shown("Results", "report", "report"))
    provenance = Output("provenance.json")

    def run(self, trace: Trace) -> None:
        from oncobench.report.page import write_report

        write_report(self)
