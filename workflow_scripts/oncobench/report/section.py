"""One cohort's part of the page, as the data that the template reads, and its files in `figures/` and `tables/`."""

import shutil
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from oncobench.cohorts.study import Table
from oncobench.report import cells, explanation_tables, figures, methods, prose, tables
from oncobench.report.characteristics import characteristics
from oncobench.report.glossary import definitions
from oncobench.report.jobs import DescribeCohort
from oncobench.report.page import ASSETS, render
from oncobench.report.results import CohortResults
from oncobench.storage.files import Json, data_address, file_hash, write_bytes, write_json, write_text
from oncobench.storage.tables import write_csv
from oncobench.storage.user_table import read_table
from oncobench.workflow.keys import Trace

PUBLISHED_COLUMNS = ["source", "model", "metric", "value", "reference"]
MEDIA = {".csv": "text/csv", ".tex": "application/x-tex", ".svg": "image/svg+xml", ".pdf": "application/pdf"}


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
        return [self._table(table) for table in found if len(table.cells)]

    def _table(self, table: Table) -> Json:
        csv, latex = self.path("tables", f"{table.name}.csv"), self.path("tables", f"{table.name}.tex")
        write_csv(cells.numeric(table).assign(Cohort=self.cohort.title), csv)
        write_text(cells.latex(table, self.cohort.title), latex)
        return {
            "name": table.name,
            "heading": table.heading,
            "note": table.note,
            "parts": [part.to_dict("split", index=False) for part in cells.parts(table, cells.COLUMNS_ON_PAGE)],
            "terms": definitions(list(table.cells), " ".join(map(str, table.cells.iloc[:, 0]))),
            "files": _embedded(CSV=csv, LaTeX=latex),
        }

    def plots(self, found: Iterable[figures.Plot]) -> list[Json]:
        """Save each as SVG and PDF."""
        shown = []
        for plot in found:
            files = {kind.upper(): self.path("figures", f"{plot.name}.{kind}") for kind in ("svg", "pdf")}
            for kind, path in files.items():
                write_bytes(plot.render(kind.lower()), path)
            shown.append({"name": plot.name, "caption": plot.caption, "files": _embedded(**files)})
        return shown


def _embedded(**files: Path) -> dict[str, Json]:
    return {
        kind: {"name": path.name, "address": data_address(path.read_bytes(), MEDIA[path.suffix])}
        for kind, path in files.items()
    }


def describe_cohort(job: DescribeCohort, trace: Trace) -> None:
    """The files that this cohort's last report wrote, and this one does not, are removed."""
    cohort = CohortResults(job)
    exports, words = Exports(cohort, trace), cohort.words
    published = pd.concat(map(read_published, [ASSETS / "published.csv", *map(Path, job.user_files)]))
    own_published = published[published.source.isin([job.design.source, cohort.name])]
    illustrations = words.illustrations(cohort.manifest, lambda name: exports.path("figures", name))
    explaining = [*words.explanation_tables(cohort.task.ratio_name), *explanation_tables.of(cohort)]
    hashed = {"manifest": job.manifest, "splits": job.splits, "pixels": job.inspected}
    section: Json = {
        "cohort": {"name": cohort.name, "tags": cohort.tags, "title": cohort.title},
        "summary": prose.summary(cohort),
        "audit": cohort.audit[["severity", "summary"]].to_dict("records"),
        "flow": prose.flow(cohort),
        "characteristics": exports.tables(characteristics(cohort)),
        "results": exports.tables([tables.headline(cohort, own_published), *tables.calibration(cohort)]),
        "forest": exports.plots(figures.forest(cohort)),
        "curves": exports.plots([*figures.curves(cohort), *figures.curves_of_each(cohort)]),
        "tables": exports.tables([*tables.further_tables(cohort), *words.tables()]),
        "training": exports.plots(figures.training(cohort)),
        "quality": exports.plots(figures.explanation_quality(cohort)),
        "explanation_tables": exports.tables(explaining),
        "explanations": [asdict(shown) | {"model": cohort.label(shown.model)} for shown in illustrations],
        "methods": methods.methods(cohort),
        "inputs": {"hashes": {name: file_hash(path) for name, path in hashed.items()}, "models": cohort.descriptions},
    }
    section["checklist"] = _checklist(section)
    shutil.rmtree(job.bundled, ignore_errors=True)
    job.bundled.mkdir(parents=True)
    for path in exports.paths:
        trace.wrote(path)
        if path.suffix == ".pdf":
            shutil.copy(path, job.bundled)
    write_json(section, job.section)
    write_text(render([section]), job.page)


def _checklist(section: Json) -> list[Json]:
    """An item points only at a part that this cohort's report has."""
    present = {"summary", "flow", "methods", "provenance", *["forest"] * bool(section["forest"])}
    present |= {table["name"] for part in ("characteristics", "results", "tables") for table in section[part]}
    present |= {"explanations"} if section["explanations"] or section["explanation_tables"] else set()
    items = pd.read_csv(ASSETS / "checklist.csv", dtype=str, keep_default_na=False)
    missing = (items.part != "") & ~items.part.isin(present)
    items.loc[missing, ["part", "left"]] = "", "All of it: this run does not answer it."
    return list(items.to_dict("records"))


def read_published(path: Path) -> pd.DataFrame:
    """A table of figures from the literature."""
    table = read_table(path, PUBLISHED_COLUMNS)
    values = table.numbers("value")
    table.refuse(~values.between(0, 1), "value", "is not between 0 and 1")
    return table.cells[PUBLISHED_COLUMNS].assign(value=values)
