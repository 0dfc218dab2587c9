"""The parts of a test set that are scored on their own."""

import pandas as pd

MOST_LEVELS = 12
FEWEST_PATIENTS = 5  # fewer says nothing, and a rare value could identify someone


def subset_members(tested: pd.DataFrame, subgroups: pd.DataFrame) -> dict[str, pd.Series]:
    """The sample IDs in each subset. `subgroups` has columns of truth values, and columns of words."""
    marks = dict(subgroups.select_dtypes(bool).items())
    if "strict_excluded" in tested and tested.strict_excluded.any():
        marks["kept under strict"] = tested.strict_excluded == 0
    for column, values in tested.filter(["site"]).join(subgroups.select_dtypes(exclude=bool)).items():
        if values.nunique() > 1:
            sizes = tested.patient_id[values != ""].groupby(values).nunique()
            for level in sorted(sizes[sizes >= FEWEST_PATIENTS].nlargest(MOST_LEVELS).index):
                marks[f"{column}: {level}"] = values == level
    return {name: tested.sample_id[mark] for name, mark in marks.items()}
