"""Test sets that a column decides: each site in turn, or everyone from some date on."""

import pandas as pd

from oncobench.cohorts.named_columns import as_words, named
from oncobench.cohorts.sources.predictors import in_years
from oncobench.config.keys import SplitBy
from oncobench.errors import InputError

MOST_FOLDS = 100


def tested_by(manifest: pd.DataFrame, rule: SplitBy) -> list[pd.Series]:
    """For each fold, which samples are tested. The folds follow the values in alphabetical order."""
    values = named(manifest, rule.column)
    if rule.test_from is not None:
        return [_from(values, rule)]
    words = as_words(values)
    levels = sorted(set(words) - {""})
    if not 2 <= len(levels) <= MOST_FOLDS:
        raise InputError(
            f"The cohort's split_by leaves out each value of '{rule.column}' in turn, which needs 2 to {MOST_FOLDS} "
            f"values, not {len(levels):,}. For a date, write `{{column: {rule.column}, test_from: 2019-01-01}}`."
        )
    return [words == level for level in levels]


def _from(values: pd.Series, rule: SplitBy) -> pd.Series:
    written = pd.Series([str(rule.test_from)])
    start = pd.to_numeric(written, errors="coerce").fillna(
        in_years(pd.to_datetime(written, format="ISO8601", errors="coerce"))
    )[0]
    if pd.isna(start):
        raise InputError(f"The cohort's test_from, '{rule.test_from}', is neither a number nor a date like 2019-01-31.")
    if not pd.api.types.is_numeric_dtype(values):
        raise InputError(f"The cohort's split_by needs dates or numbers in '{rule.column}'. Write dates as 2019-01-31.")
    if not values.min() < start <= values.max():
        raise InputError(
            f"The cohort's test_from, {rule.test_from}, leaves one side empty, as '{rule.column}' runs from "
            f"{values.min():.0f} to {values.max():.0f}."
        )
    return values >= start
