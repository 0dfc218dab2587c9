"""What the report shows of multimodal models' explanations."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from oncobench.cohorts.study import Cell, Illustration, Picture, Table
from oncobench.kidney.study import ExplainedFiles
from oncobench.storage.files import data_address, read_json
from oncobench.storage.tables import read_csv, read_csvs

MOST_TERMS = 25


def contribution_table(models: dict[str, list[ExplainedFiles]]) -> Table:
    """The terms in the order of their mean share over the models."""
    sizes = {}
    for model, seeds in models.items():
        parts = read_csvs(files.contributions for files in seeds).query("term != 'baseline'")
        values = parts.contribution.astype(float)
        sizes[model] = (values - values.groupby(parts.term).transform("mean")).abs().groupby(parts.term).mean()
    table = pd.DataFrame(sizes).dropna(axis=1, how="all")
    table = table.loc[(table / table.sum()).mean(axis=1).nlargest(MOST_TERMS).index]
    cells = (
        table.map(lambda size: Cell(f"{size:.3f}", {"": size}) if pd.notna(size) else "")
        .rename_axis("Column or modality")
        .reset_index()
    )
    note = (
        "How much each input moves a patient's score, on average, in log-odds or log hazard. "
        f"The {MOST_TERMS} largest are listed. This describes the model, and does not show a cause."
    )
    return Table("contributions", "What drives the scores", note, cells)


def ratio_tables(models: dict[str, list[ExplainedFiles]], ratio_name: str) -> Iterator[Table]:
    """From the first seed and fold."""
    for model, seeds in models.items():
        rows = read_csv(seeds[0].coefficients).query("fold == 0")
        cells = {
            "Term": rows.term,
            ratio_name.capitalize(): [
                Cell(
                    f"{row.ratio:.4g}\n({row.ci_low:.4g} to {row.ci_high:.4g})",
                    {"": row.ratio, "ci_low": row.ci_low, "ci_high": row.ci_high},
                )
                for row in rows.itertuples()
            ],
        }
        note = (
            "For one more of the column's own units, or against its first category, with a 95% interval. They are "
            "from the training patients of the first fold. A penalty draws ratios towards 1, and narrows intervals."
        )
        yield Table(f"{model}-ratios", f"{ratio_name.capitalize()}s of {model}", note, pd.DataFrame(cells))


def attention_maps(models: dict[str, list[ExplainedFiles]]) -> Iterator[Illustration]:
    """From the first seed."""
    for model, (files, *_) in models.items():
        names = list(read_json(files.maps))
        cases = [
            Picture(
                data_address((files.maps.with_suffix("") / name).read_bytes(), "image/jpeg"),
                f"Sample {Path(name).stem}, among the {'highest' if 2 * place < len(names) else 'lowest'} risks.",
            )
            for place, name in enumerate(names)
        ]
        legend = "Tiles run from black, for no attention, to yellow, for the slide's most. The top four are numbered."
        if cases:
            yield Illustration(model, legend, cases)
