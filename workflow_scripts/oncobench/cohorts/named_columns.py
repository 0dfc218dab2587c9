"""The columns that a config names for its split, its subgroups, or to be judged as scores."""

from pathlib import Path
from pkgutil import resolve_name

import pandas as pd

from oncobench.cohorts.sources.predictors import read_predictor
from oncobench.config.registry import SOURCES
from oncobench.errors import InputError, suggest
from oncobench.storage.tables import NAMED, PREDICTOR
from oncobench.storage.user_table import column_key, read_table

RECORDED = ["site", "side", "view", "density", "lesion_type"]
OUTCOMES = ["label", "time", "event"]
IDENTIFIERS = ["patient_id", "sample_id", "exam_id", "path", "mask"]


def named(samples: pd.DataFrame, written: str) -> pd.Series:
    """A column of the manifest, by the name that the config gives it."""
    return samples[NAMED + column_key(written)]


def add_named(samples: pd.DataFrame, written: list[str], source: str, path: Path) -> pd.DataFrame:
    """What the source has read already is copied. The rest comes from the user's table."""
    known = {name.removeprefix(PREDICTOR): name for name in samples if name in RECORDED or name.startswith(PREDICTOR)}
    names = list(map(column_key, written))
    for name in set(names) & {*OUTCOMES, *IDENTIFIERS}:
        raise InputError(f"{path}: '{name}' is an outcome or an ID, so it cannot be a score, a subgroup or a split.")
    columns = {name: samples[known[name]] for name in names if name in known}
    if others := [name for name in names if name not in known]:
        if not SOURCES[source].identify:
            raise InputError(f"{path}: this dataset has no column '{others[0]}'. {suggest(others[0], known)}")
        table = read_table(path, ["patient_id", *others])
        owners = resolve_name(SOURCES[source].identify)(table)
        for name in others:
            # An image may have a row per lesion. Its worst rating stands for it.
            values = read_predictor(table, name).values.dropna().sort_values()
            columns[name] = samples.sample_id.map(values.groupby(owners[values.index]).last())
    return samples.assign(**{NAMED + name: values for name, values in columns.items()})


def as_words(values: pd.Series) -> pd.Series:
    """A column's values as the names of groups, and "" where blank."""
    numeric = pd.api.types.is_numeric_dtype(values)
    return (values.map("{:.10g}".format, na_action="ignore") if numeric else values).astype("str").fillna("")
