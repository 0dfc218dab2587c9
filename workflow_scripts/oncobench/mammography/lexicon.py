"""The BI-RADS hierarchy, as far as a cohort's descriptors support it."""

import pandas as pd

from oncobench.storage.tables import LEXICON

TYPE, FINER = LEXICON[0], LEXICON[1:]


def hierarchy(lesions: pd.DataFrame) -> dict[str, list[str]]:
    """For each lesion type, the finer attributes that the cohort records for it."""
    typed = lesions[lesions[TYPE] != ""]
    return {str(kind): [name for name in FINER if (rows[name] != "").any()] for kind, rows in typed.groupby(TYPE)}


def category_of(lesion: dict[str, str], levels: dict[str, list[str]]) -> str:
    """Such as 'mass, oval, circumscribed'. Empty unless every attribute of its type is known."""
    words = [lesion[name] for name in [TYPE, *levels.get(lesion[TYPE], [])]]
    return ", ".join(words) if all(words) else ""


def categories(lesions: pd.DataFrame) -> pd.Series:
    """Each lesion's category, under the hierarchy that these lesions support."""
    levels = hierarchy(lesions)
    return pd.Series(
        [category_of(lesion, levels) for lesion in lesions[LEXICON].to_dict("records")], lesions.index, dtype="str"
    )
