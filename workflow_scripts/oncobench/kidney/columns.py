"""Clinical and genomic columns as numbers, by rules fitted on training patients."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from oncobench.storage.files import Json

RAREST_LEVEL = 3  # patients; a rarer value teaches nothing, and could identify someone
PUBLISHED_BLANK = -1
Coding = dict[str, Json]


def fit_coding(columns: pd.DataFrame, raw: bool) -> Coding:
    """`raw` is the authors' coding: numbers as they are, and -1 for a blank."""
    coding: Coding = {}
    for name, values in columns.items():
        numeric, counts = pd.api.types.is_numeric_dtype(values), values.value_counts()
        rule: Json = {"numeric": numeric}
        if numeric and raw:
            rule |= {"centre": 0.0, "scale": 1.0, "blank": PUBLISHED_BLANK}
        elif numeric and len(counts) != 3:
            rule |= {
                "centre": float(np.nan_to_num(values.mean())),
                "scale": float(np.nan_to_num(values.std()) or 1),
                "blank": 0.0,
            }
        else:
            # Three codes, such as MX, M0 and M1, need not be in any order.
            rule["levels"] = sorted(counts.index[counts >= RAREST_LEVEL].tolist())
        if "levels" not in rule and len(counts):
            # New patients are doubted beyond this.
            reach = (values.max() - values.min()) / 2
            rule["usual"] = [float(values.min() - reach), float(values.max() + reach)]
        if "levels" in rule or len(counts):
            commonest = max(rule.get("levels", []), key=counts.get, default=None)
            rule["typical"] = commonest if "levels" in rule else float(values.mean())
        rule["flag_blank"] = bool(values.isna().any()) and not raw
        coding[str(name)] = rule
    return coding


def typical_patient(coding: Coding) -> pd.DataFrame:
    """One row of mean numbers and commonest categories. A model of format 1 knows only its centres."""
    typical = {name: [rule.get("typical", rule.get("centre", np.nan))] for name, rule in coding.items()}
    return pd.DataFrame(typical, [0])


def encode(columns: pd.DataFrame, coding: Coding) -> np.ndarray:
    """Standardised numbers, one-hot levels and flags for blanks."""
    parts = [np.empty((len(columns), 0))]
    for name, rule in coding.items():
        values = columns[name]
        if "levels" in rule:
            parts += [values == level for level in rule["levels"]]
        else:
            parts.append(((values - rule["centre"]) / rule["scale"]).fillna(rule["blank"]))
        if rule["flag_blank"]:
            parts.append(values.isna())
    return np.column_stack(parts).astype(np.float32)


def as_numbers(columns: pd.DataFrame, coding: Coding) -> np.ndarray:
    """One number per column, NaN where blank. Text becomes its position among the known levels."""
    parts = [
        columns[name]
        if rule["numeric"]
        else columns[name].map({level: code for code, level in enumerate(rule["levels"])})
        for name, rule in coding.items()
    ]
    return np.column_stack([np.empty((len(columns), 0)), *parts]).astype(np.float32)


class Term(NamedTuple):
    """One of the columns that `encode` gives."""

    predictor: str
    name: str
    scale: float = 1.0  # how many of the predictor's own units make one of the column's
    level: int | None = None  # its place among the predictor's categories, which are measured against the first


def terms_of(coding: Coding) -> list[Term]:
    """In the order of `encode`."""
    terms = []
    for name, rule in coding.items():
        if "levels" in rule:
            written = [f"{level:g}" if rule["numeric"] else level for level in rule["levels"]]
            terms += [Term(name, f"{name}={level}", level=place) for place, level in enumerate(written)]
        else:
            terms.append(Term(name, name, rule["scale"]))
        terms += [Term(name, f"{name} is blank")] * rule["flag_blank"]
    return terms
