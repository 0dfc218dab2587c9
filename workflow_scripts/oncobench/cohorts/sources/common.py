"""What a source returns, and the pieces that several sources share."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from pydicom import Dataset

from oncobench.cohorts.findings import Finding
from oncobench.errors import InputError
from oncobench.imaging.dicom import read_header
from oncobench.storage.user_table import UserTable

NOT_DOWNLOADED = "not in the download"
SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
SIDES = {"": "", "l": "L", "left": "L", "r": "R", "right": "R"}


@dataclass
class Index:
    """A dataset, whatever the protocol. A column `NAME@PROTOCOL` replaces `NAME` under that protocol."""

    samples: pd.DataFrame
    lesions_or_scans: pd.DataFrame
    searched: list[Path] = field(default_factory=list)  # a change to any of these means reading again
    findings: list[Finding] = field(default_factory=list)  # on how the tables were read


def require_folder(path: Path, dataset: str) -> None:
    """Refuse a missing download, and say how to get it."""
    if not path.is_dir():
        raise InputError(
            f"{path}: this folder does not exist. Point `data` or the cohort's `path` at your copy of "
            f"{dataset}, or fetch it with the target `download`."
        )


def find_named(files: list[Path], name: str, root: Path) -> Path:
    """The file of that name nearest the top of a download."""
    found = [file for file in files if file.name.lower() == name.lower()]
    if not found:
        raise InputError(f"{root}: the table {name} is missing. Put it in this folder; the target `download` does.")
    return min(found, key=lambda file: len(file.parts))


def dicom_headers(files: list[Path]) -> Iterator[tuple[Path, Dataset]]:
    """The files that belong to a DICOM series, with their headers."""
    for file in files:
        if file.is_file() and (header := read_header(file)) is not None and "SeriesInstanceUID" in header:
            yield file, header


def given_split(table: UserTable) -> pd.Series:
    """A split column is filled in for every row or for none."""
    return table.choice("split", SPLITS) if (table.text("split") != "").any() else table.text("split")


def file_paths(table: UserTable, column: str, check: bool = True) -> pd.Series:
    """A column of paths, relative to the table, as paths that open from here."""
    names = table.text(column).str.replace("\\", "/")
    paths = names.map(lambda name: str(table.path.parent / name) if name else "")
    if check:
        exists = {path: not path or Path(path).exists() for path in paths.unique()}
        table.refuse(~paths.map(exists).astype(bool), column, "does not exist")
    return paths


def categories(table: UserTable, column: str) -> pd.Series:
    """Spellings that differ only in letter case or a final full stop are one category."""
    return table.text(column).str.lower().str.removesuffix(".")


def audit_columns(table: UserTable, used: Collection[str]) -> dict[str, pd.Series]:
    """Other columns, for the shortcut audit alone. Codes replace values, which could be names."""
    coded = {}
    for name in (name for name in table.cells if name not in used):
        values = categories(table, name).replace("", None)
        if table.looks_numeric(name):
            coded[f"other:{name}"] = pd.to_numeric(values.str.replace(",", "."), errors="coerce").rank(method="dense")
        else:
            codes = pd.Series(pd.factorize(values)[0], values.index)
            coded[f"other:{name}"] = ("c" + codes.astype(str)).where(codes >= 0)
    return coded
