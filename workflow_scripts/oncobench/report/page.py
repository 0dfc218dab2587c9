"""`report.html`: one offline page, without patient IDs or input paths."""

from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from oncobench.mammography.explanations.gallery import explanations
from oncobench.report import figures as plots
from oncobench.report import prose
from oncobench.report.results import CohortResults
from oncobench.report.tables import Table, explanation_tables, further_tables, headline
from oncobench.storage.files import file_hash, write_json, write_text
from oncobench.storage.provenance import code_version, package_versions
from oncobench.storage.user_table import read_table

ASSETS = Path(__file__).with_name("assets")
PUBLISHED_COLUMNS = ["source", "model", "metric", "value", "reference"]


def write_report(
    cohorts: list[dict[str, Any]], config: dict[str, Any], page: Path, figures: Path, tables: Path, provenance: Path
) -> None:
    figures.mkdir(exist_ok=True)
    results = [CohortResults(page.parent / cohort["name"], **cohort) for cohort in cohorts]
    published = pd.concat(map(read_published, filter(None, [ASSETS / "published.csv", config["published_figures"]])))
    sections = [_section(cohort, config, published, figures, tables) for cohort in results]
    record = {
        "code": code_version(),
        "packages": package_versions(),
        "config": config,
        "cohorts": {section["cohort"].name: section["inputs"] for section in sections},
    }
    write_json(record, provenance)
    templates = Environment(
        loader=FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    write_text(templates.get_template("report.html").render(sections=sections, code=record["code"]), page)


def read_published(path: str | Path) -> pd.DataFrame:
    table = read_table(Path(path), PUBLISHED_COLUMNS)
    values = table.numbers("value")
    table.refuse(~values.between(0, 1), "value", "is not between 0 and 1")
    return table.cells[PUBLISHED_COLUMNS].assign(value=values)


def _inputs(cohort: CohortResults) -> dict[str, Any]:
    hashed = {
        "manifest": cohort.folder / "manifest.csv",
        "splits": cohort.folder / "splits.csv",
        "pixels": Path(cohort.store, "inspected.csv"),
    }
    return {"hashes": {name: file_hash(path) for name, path in hashed.items()}, "models": cohort.descriptions}


def _section(
    cohort: CohortResults, config: dict[str, Any], published: pd.DataFrame, figures: Path, tables: Path
) -> dict[str, Any]:
    def saved(found: list[Table]) -> list[Table]:
        filled = [table for table in found if len(table.cells)]
        for table in filled:
            table.save(tables, cohort)
        return filled

    own_published = published[published.source.isin([cohort.keys["source"], cohort.name])]
    return {
        "cohort": cohort,
        "summary": prose.summary(cohort),
        "audit": cohort.audit[["severity", "summary"]].to_dict("records"),
        "flow": prose.flow(cohort),
        "headline": saved([headline(cohort, own_published)])[0],
        "tables": saved(list(further_tables(cohort, config["specificity"]))),
        "explanation_tables": saved(list(explanation_tables(cohort))),
        "curves": plots.curves(cohort).save(figures, cohort),
        "plots": [plot.save(figures, cohort) for plot in (plots.confusion(cohort), *plots.training(cohort))],
        "quality": [plot.save(figures, cohort) for plot in plots.explanation_quality(cohort)],
        "explanations": explanations(cohort, figures) if cohort.is_mammography else [],
        "methods": prose.methods(cohort, config),
        "inputs": _inputs(cohort),
    }
