"""A user's mammograms: a row per lesion, or per image without one."""

import os
from pathlib import Path

import pandas as pd

from oncobench.cohorts.sources.common import SIDES, Index, audit_columns, categories, file_paths, given_split
from oncobench.cohorts.sources.headings import adopt_headings
from oncobench.errors import InputError
from oncobench.storage.tables import BOX, LEXICON
from oncobench.storage.user_table import UserTable, read_table

LABELS = {"malignant": 1, "1": 1, "benign": 0, "normal": 0, "0": 0}
IDENTITY = ["sample_id", "path", "patient_id", "exam_id", "side", "view"]
PER_IMAGE = ["path", "patient_id", "split", "exam_id", "side", "view", "site", "density"]


def read(path: Path) -> Index:
    """An image is malignant if any of its rows is."""
    table = read_table(path, ["path", "patient_id", "label"])
    findings = adopt_headings(table, ["sample_id", *PER_IMAGE, *BOX, "mask", *LEXICON], ["label"])
    rows = _rows(table).assign(
        label=table.choice("label", LABELS),
        normal=(categories(table, "label") == "normal").astype(int),
        split=given_split(table),
        **{name: categories(table, name) for name in ["site", "density", *LEXICON]},
        mask=file_paths(table, "mask"),
    )
    rows = _settle(table, rows.join(_boxes(table)), PER_IMAGE)
    others = audit_columns(table, rows.columns)
    samples = (
        rows.assign(**others)
        .groupby("sample_id", sort=False, as_index=False)
        .agg({"patient_id": "first", "label": "max", "normal": "min"} | dict.fromkeys([*PER_IMAGE, *others], "first"))
    )
    described = rows.x0.notna() | (rows[["mask", *LEXICON]] != "").any(axis=1)
    lesions = rows.loc[described, ["sample_id", "label", *BOX, "mask", *LEXICON]]
    return Index(samples, lesions, [path, *map(Path, {*samples.path, *lesions["mask"]} - {""})], findings)


def read_unlabelled(path: Path) -> pd.DataFrame:
    """The images of a table that is to be scored, and the breast that each shows."""
    table = read_table(path, ["path", "patient_id"])
    adopt_headings(table, IDENTITY, ["label"])
    return _settle(table, _rows(table), IDENTITY[1:]).drop_duplicates("sample_id", ignore_index=True)


def sample_ids(table: UserTable) -> pd.Series:
    """Each row's sample."""
    return table.filled("sample_id") if (table.raw("sample_id") != "").any() else table.raw("path")


def _rows(table: UserTable) -> pd.DataFrame:
    table.refuse(table.text("path") == "", "path", "is empty, but every row needs one")
    return pd.DataFrame(
        {
            "sample_id": sample_ids(table),
            "path": file_paths(table, "path").map(os.path.normpath),
            "patient_id": table.identifiers("patient_id"),
            "exam_id": table.text("exam_id"),
            "side": table.choice("side", SIDES),
            "view": categories(table, "view").str.upper(),
        }
    )


def _settle(table: UserTable, rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """What one row says of an image holds for its other rows."""
    for column in columns:
        stated = rows[column].replace("", None)
        earlier = stated.groupby(rows.sample_id).transform("first")
        table.refuse(stated.notna() & (stated != earlier), column, "contradicts an earlier row for the same image")
        rows[column] = earlier.fillna("")
    return rows


def _boxes(table: UserTable) -> pd.DataFrame:
    present = [name in table for name in BOX]
    if any(present) and not all(present):
        raise InputError(
            f"{table.path}: the column '{BOX[present.index(False)]}' is missing. A box needs x0, y0, x1 and y1."
        )
    boxes = pd.DataFrame({name: table.numbers(name) for name in BOX})
    for name in BOX:
        table.refuse(boxes[name].isna() & boxes.notna().any(axis=1), name, "is empty, but the row has other box edges")
    for start, end in (("x0", "x1"), ("y0", "y1")):
        table.refuse(boxes[end] <= boxes[start], end, f"must be greater than {start}")
    return boxes
