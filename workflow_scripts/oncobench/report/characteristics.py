"""Who was studied: the samples on each side of the split, and those that a borrowed model was trained on."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from oncobench.cohorts.named_columns import RECORDED, as_words
from oncobench.cohorts.study import Cell, Table
from oncobench.evaluation.subsets import FEWEST_PATIENTS, MOST_LEVELS
from oncobench.report.results import CohortResults
from oncobench.storage.tables import NAMED, PREDICTOR, read_csv

Groups = dict[str, pd.DataFrame]
FEW_VALUES = 5  # a column of numbers with no more than so many is shown as categories


def characteristics(cohort: CohortResults) -> Iterator[Table]:
    """The first table of a paper, and for each lender a comparison of the two populations."""
    rows = cohort.splits.merge(cohort.manifest.drop(columns=["split", "patient_id"]))
    tested, first = rows[rows.split == "test"], rows[rows.fold == 0]
    groups = {"Training": first[first.split == "train"], "Validation": first[first.split == "validation"]}
    groups = {"All": tested} if cohort.folds > 1 else groups | {cohort.side.capitalize(): tested}
    note = (
        f"Numbers of {cohort.words.unit} with their share, or the median with its quartiles. "
        f"Values that fewer than {FEWEST_PATIENTS} patients share are counted as other."
    )
    yield Table("characteristics", "Characteristics", note, _describe(cohort, groups))
    for lender, blinded in cohort.lenders.items():
        theirs = read_csv(blinded).query("split == 'train'").drop_duplicates("sample_id")
        both = {f"Training in {lender}": theirs.assign(label=cohort.task.strata(theirs)), "Here": tested}
        advice = "The difference is in standard deviations. Beyond about 0.25, the populations differ markedly."
        yield Table(
            f"against-{lender}", f"How this cohort differs from {lender}", advice, _describe(cohort, both, True)
        )


def _describe(cohort: CohortResults, groups: Groups, compare: bool = False) -> pd.DataFrame:
    groups = {name: _columns(cohort, rows) for name, rows in groups.items() if len(rows)}
    together = pd.concat(groups.values(), join="inner")
    lines: list[list[Cell | str]] = [
        [cohort.words.unit.capitalize(), *(Cell(f"{len(rows):,}", {"": len(rows)}) for rows in groups.values()), ""]
    ]
    for name in together.columns.drop("patient_id"):
        for title, values in _lines(name, together[name], together.patient_id):
            parts = np.split(values.to_numpy(float), np.cumsum(list(map(len, groups.values())))[:-1])
            cell = _share if values.dtype == bool else _quartiles
            lines.append([title, *map(cell, parts), _difference(*parts) if compare and len(parts) == 2 else ""])
    table = pd.DataFrame(lines, columns=["Characteristic", *groups, "Difference"])
    return table if compare else table.drop(columns="Difference")


def _columns(cohort: CohortResults, rows: pd.DataFrame) -> pd.DataFrame:
    own = {
        name.rpartition(":")[2]: rows[name] for name in rows if name in RECORDED or name.startswith((PREDICTOR, NAMED))
    }
    outcome = {cohort.words.classes[1].capitalize(): rows.label == 1}
    outcome |= {"Follow-up in days": rows.time} if "time" in rows else {}
    return pd.DataFrame({"patient_id": rows.patient_id, **outcome, **own})


def _lines(name: str, values: pd.Series, patients: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    """Each line's title, with truth values to count or numbers to summarise."""
    words = as_words(values)
    if values.dtype == bool or (pd.api.types.is_numeric_dtype(values) and values.nunique() > FEW_VALUES):
        yield name, values
    else:
        sizes = pd.Series(patients.to_numpy()).groupby(words.to_numpy()).nunique().drop("", errors="ignore")
        levels = sorted(sizes[sizes >= FEWEST_PATIENTS].nlargest(MOST_LEVELS).index)
        yield from ((f"{name}: {level}", words == level) for level in (["1"] if levels == ["0", "1"] else levels))
        if len(levels) < len(sizes):
            yield f"{name}: other", ~words.isin([*levels, ""])
    if (words == "").any() and (words != "").any():
        yield f"{name}: missing", words == ""


def _share(marks: np.ndarray) -> Cell:
    return Cell(f"{marks.sum():,.0f} ({marks.mean():.0%})", {"": marks.sum(), "share": marks.mean()})


def _quartiles(values: np.ndarray) -> Cell | str:
    if np.isnan(values).all():
        return ""
    low, middle, high = np.nanpercentile(values, [25, 50, 75])
    return Cell(f"{middle:.4g} ({low:.4g} to {high:.4g})", {"": middle, "lower quartile": low, "upper quartile": high})


def _difference(theirs: np.ndarray, ours: np.ndarray) -> Cell | str:
    there, here = pd.Series(theirs), pd.Series(ours)
    if not (spread := np.sqrt((there.var() + here.var()) / 2)) > 0:
        return ""
    return Cell(f"{(here.mean() - there.mean()) / spread:+.2f}", {"": (here.mean() - there.mean()) / spread})
