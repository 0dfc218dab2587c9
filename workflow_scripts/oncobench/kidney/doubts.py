"""Where a new patient is unlike the training patients."""

import numpy as np
import pandas as pd

from oncobench.kidney.columns import PUBLISHED_BLANK, Coding

FAR_BEYOND = 2  # times the remoteness of nearly all training vectors
# For models that do not record what their training patients were like, in standard deviations.
FAR_VALUE, FAR_VECTOR = 6, 5


def column_doubts(columns: pd.DataFrame, coding: Coding) -> dict[str, pd.Series]:
    """Each doubt, with the patients whom it concerns."""
    doubts = {}
    for name, rule in coding.items():
        values = columns[name]
        if "levels" in rule:
            doubts[f"{name} has a value that training hardly saw"] = values.notna() & ~values.isin(rule["levels"])
        elif "usual" in rule or rule["blank"] != PUBLISHED_BLANK:
            low, high = rule.get("usual") or rule["centre"] + np.array([-FAR_VALUE, FAR_VALUE]) * rule["scale"]
            doubts[f"{name} is far outside the training range"] = (values < low) | (values > high)
        if not rule["flag_blank"] and rule.get("blank") != PUBLISHED_BLANK:
            doubts[f"{name} is blank, as it never was in training"] = values.isna()
    return doubts


def remoteness(standardised: np.ndarray) -> np.ndarray:
    """How far each standardised vector lies from the middle, per number."""
    return np.sqrt(np.square(standardised).mean(1))


def in_words(doubts: dict[str, pd.Series], index: pd.Index) -> pd.Series:
    """Each patient's doubts as one text."""
    marks = pd.DataFrame(doubts, index)
    return pd.Series(["; ".join(marks.columns[own]) for own in marks.to_numpy(bool)], index, "str")
