"""The workflow's own CSV files. Text that a spreadsheet would run is written with a leading quote."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from oncobench.storage.files import atomic

FORMAT = 1  # of splits.csv, predictions.csv and validation.csv, which carry it as a column
LEXICON = ["lesion_type", "shape", "margin", "morphology", "distribution"]
BOX = ["x0", "y0", "x1", "y1"]
ORIGINAL_BOX = [f"original_{edge}" for edge in BOX]  # in the file's own pixels, where BOX is in the crop's
PREDICTOR, UNIT, NAMED = "predictor:", "unit:", "column:"  # the last marks a column that the config names
TEXT_COLUMNS = {
    *LEXICON,
    *("sample_id", "patient_id", "exam_id", "scan_id", "path", "mask", "outline"),
    *("split", "reason", "excluded", "side", "view", "site", "density", "modality", "modalities"),
    *(
        "file_hash",
        "signature",
        "pixel_hash",
        "stored_hash",
        "manufacturer",
        "window",
        "doubt",
        "note",
        "kind",
        "detail",
        "summary",
    ),
    *(
        "cohort",
        "model",
        "other",
        "subset",
        "term",
        "tiles",
        "scan",
        "without",
        "category",
        "tissue",
        "section",
        "preview",
    ),
}
_FORMULA = r"'*(?:[=@\t\r]|[+-](?![\d.]+(?:e[+-]?\d+)?$))"


def unquote(texts: pd.Series) -> pd.Series:
    """Undo the quote that `write_csv` puts before a would-be formula."""
    quoted = texts.str.startswith("'", na=False)
    if not quoted.any():
        return texts
    return texts.map(lambda text: re.sub(f"^'(?={_FORMULA})", "", text), na_action="ignore")


def _quote(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Atomically, and so that no cell is a formula."""
    safe = table.rename(columns=_quote)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        if safe[name].astype(str).str.match("['=@\t\r+-]").any():
            safe[name] = safe[name].map(_quote)
    with atomic(path) as scratch:
        safe.to_csv(scratch, index=False)


def read_csv(path: Path) -> pd.DataFrame:
    """Text columns stay text ("007", "NA") and are "" where empty; numbers are NaN where empty."""
    header = pd.read_csv(path, nrows=0).columns
    text = [name for name in header if name.partition("@")[0] in TEXT_COLUMNS]
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(text, str),
        keep_default_na=False,
        na_values=defaultdict(list, {name: [""] for name in header if name not in text}),
        low_memory=False,
    )
    for name, kind in table.dtypes.items():
        if kind in (bool, object):  # pandas took the words true and false for truth values
            table[name] = table[name].astype("str").str.lower()
        elif kind == "str":
            table[name] = unquote(table[name])
    return table


def write_scores(rows: pd.DataFrame, columns: list[str], predictions: Path, validation: Path) -> None:
    """Divide scored rows between `predictions.csv` and `validation.csv`."""
    for split, path in (("validation", validation), ("test", predictions)):
        write_csv(with_whole_numbers(rows.loc[rows.split == split, columns]).assign(format=FORMAT), path)


def with_whole_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """A gap anywhere in a cohort's labels would otherwise have them written as 1.0 and 0.0."""
    return table.astype(dict.fromkeys(table.columns.intersection(["label", "event"]), "Int64"))


def read_csvs(paths: Iterable[Path]) -> pd.DataFrame:
    """Several tables of one kind as one."""
    tables = [read_csv(path) for path in paths]
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def predictors_of(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that models may read, under their own names."""
    names = [name for name in table if name.startswith(PREDICTOR)]
    return table[names].rename(columns=lambda name: name.removeprefix(PREDICTOR))


def write_model_scores(scores: dict[str, float], path: Path) -> None:
    """Measures of a whole model, a row each."""
    write_csv(pd.DataFrame(scores.items(), columns=["metric", "value"]), path)
