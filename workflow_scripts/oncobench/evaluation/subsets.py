"""The parts of a test set that are scored on their own."""

from collections.abc import Sequence

import pandas as pd

from oncobench.cohorts.named_columns import as_words, named
from oncobench.storage.user_table import column_key

MOST_LEVELS = 12
FEWEST_PATIENTS = 5  # fewer says nothing, and a rare value could identify someone


def subset_members(
    tested: pd.DataFrame, usual: pd.DataFrame, wanted: Sequence[str] = (), folded_by: str = ""
) -> dict[str, pd.Series]:
    """The sample IDs in each subset. The study's `usual` columns hold truth values or words."""
    marks = dict(usual.select_dtypes(bool).items())
    if "strict_excluded" in tested and tested.strict_excluded.any():
        marks["kept under strict"] = tested.strict_excluded == 0
    columns = dict(tested.filter(["site"]).join(usual.select_dtypes(exclude=bool)).items())
    columns |= {column_key(name): _groups(named(tested, name)) for name in wanted}
    columns |= {column_key(folded_by): as_words(named(tested, folded_by))} if folded_by else {}
    for column, values in columns.items():
        if values.nunique() > 1:
            sizes = tested.patient_id[values != ""].groupby(values).nunique()
            most = len(sizes) if column == column_key(folded_by) else MOST_LEVELS
            for level in sorted(sizes[sizes >= FEWEST_PATIENTS].nlargest(most).index):
                marks[f"{column}: {level}"] = values == level
    return {name: tested.sample_id[mark] for name, mark in marks.items()}


def _groups(values: pd.Series) -> pd.Series:
    """A measurement, such as age, is divided at its median."""
    if not pd.api.types.is_numeric_dtype(values) or values.nunique() <= MOST_LEVELS:
        return as_words(values)
    middle = float(f"{values.median():.4g}")
    return (values <= middle).map({True: f"at most {middle:g}", False: f"over {middle:g}"}).where(values.notna(), "")
