"""One general test for columns, and their gaps, that predict the label suspiciously well.

Each column is cut in two in many ways: by being missing, by each value, and at each of its
quantiles. Every cut gets an exact hypergeometric test, corrected for all the cuts of all columns.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

FALSE_ALARM_RATE = 0.002
MAX_CUTS = 64
PURE = 0.95
SEPARATING = 0.9  # sensitivity + specificity - 1
NOTABLE = 0.2


@dataclass
class Shortcut:
    """A group of patients, picked by one column, whose labels are suspiciously alike."""

    column: str
    how: str
    size: int
    positives: int
    prevalence: float
    gives_away: bool

    def __str__(self) -> str:
        return (
            f"{self.column}: {self.positives} of the {self.size} patients with {self.how} are positive, "
            f"against {self.prevalence:.0%} overall"
        )


def find_shortcuts(columns: pd.DataFrame, labels: np.ndarray, expected: set[str]) -> list[Shortcut]:
    """Rows must be independent. Values of `expected` columns are meant to predict, within reason."""
    total, positives = len(labels), int(labels.sum())
    if positives in (0, total):
        return []
    cuts = pd.DataFrame(
        [
            (name, how, int(side.sum()), int(labels[side].sum()))
            for name in columns
            for how, side in _cuts(columns[name], labels)
        ],
        columns=["column", "how", "members", "hits"],
    ).query("0 < members < @total")
    if cuts.empty:
        return []
    tails = (
        hypergeom.cdf(cuts.hits, total, positives, cuts.members),
        hypergeom.sf(cuts.hits - 1, total, positives, cuts.members),
    )
    significant = 2 * np.minimum(*tails) * len(cuts) < FALSE_ALARM_RATE
    separation = (cuts.hits / positives - (cuts.members - cuts.hits) / (total - positives)).abs()
    # A group made only of the common class is ordinary (early-stage patients survive); of the rare class, it is not.
    rare = cuts.hits if 2 * positives <= total else cuts.members - cuts.hits
    is_gap = cuts.how.isin(["no value", "any value"])
    pure = (rare >= PURE * cuts.members) & (
        is_gap | ((cuts.how == "one value") & (rare >= 0.5 * min(positives, total - positives)))
    )
    cuts = cuts.assign(gives_away=pure | (separation >= SEPARATING), separation=separation)
    notable = (separation >= NOTABLE) & (is_gap | ~cuts.column.isin(expected))
    flagged = cuts[significant & (cuts.gives_away | notable)]
    worst = flagged.sort_values(["gives_away", "separation"], ascending=False, kind="stable").drop_duplicates("column")
    return [
        Shortcut(cut.column, cut.how, cut.members, cut.hits, positives / total, cut.gives_away)
        for cut in worst.itertuples()
    ]


def _cuts(column: pd.Series, labels: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    numeric = pd.api.types.is_numeric_dtype(column)
    column = column if numeric else column.replace("", None)
    yield "no value", column.isna().to_numpy()
    yield "any value", column.notna().to_numpy()
    codes, levels = pd.factorize(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    for code in np.argsort(-counts, kind="stable")[:MAX_CUTS]:
        if counts[code] > 1:
            yield "one value", codes == code
    if numeric and len(levels) > 2:
        values = column.to_numpy(float)
        for threshold in np.unique(np.nanquantile(values, np.linspace(0, 1, MAX_CUTS), method="lower")):
            yield "a high value", values > threshold
    if len(levels) > 2:
        yield "certain values", _values_that_lean_positive(codes, labels)


def _values_that_lean_positive(codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Catches a label spread over many values. Each row is judged by earlier rows only, never by its own label."""
    earlier = pd.Series(labels).groupby(codes)
    return (earlier.cumsum().to_numpy() - labels) > labels.mean() * earlier.cumcount().to_numpy()
