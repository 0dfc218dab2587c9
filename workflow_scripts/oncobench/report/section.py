"""One cohort's part of the page, as the data that the template reads, and its files in `figures/` and `tables/`."""

import shutil
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from oncobench.cohorts.study import Table
from oncobench.report import figures, prose, tables
from oncobench.report.characteristics import characteristics
from oncobench.report.jobs import DescribeCohort
from oncobench.report.page import ASSETS
from oncobench.report.results import CohortResults
from oncobench.storage.files import Json, file_hash, write_json
from oncobench.storage.user_table import read_table
from oncobench.workflow.keys import Trace

PUBLISHED_COLUMNS = ["source", "model", "metric", "value", "reference"]


class Exports:
    """Saves a cohort's figures and tables, in folders that other cohorts and the user share."""

    def __init__(self, cohort: CohortResults, trace: Trace) -> None:
        self.cohort, self.trace = cohort, trace
        self.paths: list[Path] = []

    def path(self, folder: str, name: str) -> Path:
        """Where to write a file."""
        self.paths.append(self.trace.make_way(self.trace.job.at.results / folder / f"{self.cohort.name}-{name}"))
        return self.paths[-1]

    def tables(self, found: Iterable[Table]) -> list[Json]:
        """Save those that have rows."""
        filled = [table for table in found if len(table.cells)]
        for table in filled:
            files = self.path("tables", f"{table.name}.csv"), self.path("tables", f"{table.name}.tex")
            tables.save_table(table, self.cohort.title, *files)
        return [
            {"heading": table.heading, "note": table.note, **table.cells.to_dict("split", index=False)}
            for table in filled
        ]

    def plots(self, found: Iterable[figures.Plot]) -> list[Json]:
        """Save each as PDF."""
        return [asdict(plot.save(self.path("figures", f"{plot.name}.pdf"), self.cohort.title)) for plot in found]


def describe_cohort(job: DescribeCohort, trace: Trace) -> None:
    """The files that this cohort's last report wrote, and this one does not, are removed."""
    cohort = CohortResults(job)
    exports = Exports(cohort, trace)
    sources = [ASSETS / "published.csv", *map(Path, job.user_files)]
    published = pd.concat(map(read_published, sources))
    own_published = published[published.source.isin([job.design.source, cohort.name])]
    illustrations = cohort.words.illustrations(cohort.manifest, lambda name: exports.path("figures", name))
    hashed = {"manifest": job.manifest, "splits": job.splits, "pixels": job.inspected}
    section = {
        "cohort": {"name": cohort.name, "tags": cohort.tags, "title": cohort.title},
        "summary": prose.summary(cohort),
        "audit": cohort.audit[["severity", "summary"]].to_dict("records"),
        "flow": prose.flow(cohort),
        "headline": exports.tables([tables.headline(cohort, own_published)]),
        "tables": exports.tables([*characteristics(cohort), *tables.further_tables(cohort), *cohort.words.tables()]),
        "explanation_tables": exports.tables(
            [*cohort.words.explanation_tables(cohort.task.ratio_name), *tables.explanation_tables(cohort)]
        ),
        "curves": exports.plots([*figures.forest(cohort), *figures.curves(cohort)]),
        "plots": exports.plots([*figures.confusion(cohort), *figures.training(cohort)]),
        "quality": exports.plots(figures.explanation_quality(cohort)),
        "explanations": [asdict(shown) | {"model": cohort.label(shown.model)} for shown in illustrations],
        "methods": prose.methods(cohort),
        "inputs": {"hashes": {name: file_hash(path) for name, path in hashed.items()}, "models": cohort.descriptions},
    }
    shutil.rmtree(job.bundled, ignore_errors=True)
    job.bundled.mkdir(parents=True)
    for path in exports.paths:
        trace.wrote(path)
        if path.suffix == ".pdf":
            shutil.copy(path, job.bundled)
    write_json(section, job.section)


def read_published(path: Path) -> pd.DataFrame:
    """A table of figures from the literature."""
    table = read_table(path, PUBLISHED_COLUMNS)
    values = table.numbers("value")
    table.refuse(~values.between(0, 1), "value", "is not between 0 and 1")
    return table.cells[PUBLISHED_COLUMNS].assign(value=values)
