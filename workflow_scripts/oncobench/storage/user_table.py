"""Tables as people save them: any usual separator or xlsx, any letter case, titles, empty rows."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NoReturn

import pandas as pd
from charset_normalizer import from_bytes

from oncobench.errors import InputError, some, suggest
from oncobench.storage.identifiers import wrecked
from oncobench.storage.tables import unquote

MAX_BYTES = 500_000_000
MAX_ROWS = 1_000_000
HEADER_SEARCH_ROWS = 50
DASHES = ["-", "--", "–", "—", "−"]
SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
NOT_GIVEN = {"", "na", "n/a", "nan", "null", "?", "[not available]", *DASHES, *SPREADSHEET_ERRORS}
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what Excel writes as "CSV UTF-8", "Unicode text" and "CSV"
INVISIBLE = "[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]"


def column_key(name: str) -> str:
    """The form in which column names are compared: `Patient ID` is `patient_id`."""
    return re.sub(r"[\s_-]+", "_", re.sub(INVISIBLE, "", name).strip().lower())


@dataclass
class UserTable:
    """Stripped text cells, indexed by their row number in the file."""

    path: Path
    cells: pd.DataFrame
    decimal_comma: bool = False
    headings: dict[str, str] = field(default_factory=dict)  # of renamed columns, as the file has them

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def refuse(self, rows: pd.Series, column: str, problem: str) -> None:
        """Stop with a message about the first of the marked rows, if there is one."""
        if rows.any():
            row = rows.idxmax()
            others = f" ({rows.sum()} rows in all)" if rows.sum() > 1 else ""
            value = self.raw(column)[row]
            raise InputError(
                f"{self.path}, row {row}: {self.headings.get(column, column)} '{value}' {problem}{others}."
            )

    def rename(self, heading: str, column: str) -> None:
        """Read a column under another name. Messages keep its heading."""
        self.cells, self.headings[column] = self.cells.rename(columns={heading: column}), heading

    def raw(self, column: str) -> pd.Series:
        """Empty where the column is absent."""
        if column not in self.cells:
            return pd.Series("", self.cells.index, dtype="str")
        return self.cells[column]

    def text(self, column: str) -> pd.Series:
        """Empty where the column is absent or says that nothing is known."""
        values = self.raw(column)
        return values.mask(values.str.lower().isin(NOT_GIVEN), "")

    def filled(self, column: str) -> pd.Series:
        """A column that every row must have."""
        self.refuse(self.raw(column) == "", column, "is empty, but every row needs one")
        return self.raw(column)

    def identifiers(self, column: str) -> pd.Series:
        """IDs that are lost, or differ only in letter case, could put one patient on both sides of a split."""
        values = self.filled(column)
        for problem, rows in wrecked(values).items():
            self.refuse(rows, column, f"{problem}. Restore it, and keep the column as text")
        first = values.groupby(values.str.lower()).transform("first")
        self.refuse(values != first, column, "is spelt in another letter case in an earlier row")
        return values

    def choice(self, column: str, meanings: Mapping[str, object]) -> pd.Series:
        """What each cell means. Any other word is refused."""
        words = self.text(column).str.lower().str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
        known = ", ".join(word for word in meanings if word)
        self.refuse(~words.isin(list(meanings)), column, f"is not one of: {known}")
        return words.map(meanings)

    def looks_numeric(self, column: str) -> bool:
        """Whether most of its cells do."""
        values = self.text(column)
        numeric = values[values != ""].str.fullmatch(r"[^\w]{0,2}\d[\d.,' ]*(?:[eE][+-]?\d+)?|\.\d+")
        return bool(numeric.empty or numeric.mean() > 0.5)

    def numbers(self, column: str, digits: pd.Series | None = None) -> pd.Series:
        """NaN where nothing is given. `digits` stand in for cells that hold more than a number."""
        values = (self.text(column) if digits is None else digits).str.replace("−", "-")
        if self.decimal_comma:
            values = self._with_decimal_points(values, column)
        numbers = pd.to_numeric(values, errors="coerce").astype(float)
        self.refuse((values != "") & ~numbers.abs().lt(float("inf")), column, "is not a plain number")
        return numbers

    def _with_decimal_points(self, values: pd.Series, column: str) -> pd.Series:
        grouped = values.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
        for mark in ",.":
            marked = values.str.contains(mark, regex=False)
            if not (marked & ~grouped).any():
                problem = "could be a decimal or thousands; save numbers without digit grouping"
                self.refuse(marked & grouped, column, problem)
        return values.str.replace(",", ".")


def read_table(path: Path, required: Sequence[str], content: bytes | None = None) -> UserTable:
    """Read the table whose header has the `required` columns. `content` stands in for the file."""
    if content is None:
        if not path.is_file():
            raise InputError(f"{path}: this table does not exist. Check `data` and the cohort's `path`.")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: tables over {MAX_BYTES // 10**6} MB are not supported.")
        content = path.read_bytes()
    if path.suffix.lower() == ".xlsx":
        rows, separator = _sheet_rows(path, content, required), ","
    else:
        rows, separator = _text_rows(path, content, required)
    if len(rows) > MAX_ROWS:
        raise InputError(f"{path}: tables over {MAX_ROWS:,} rows are not supported.")
    return UserTable(path, _cells(path, rows, required), decimal_comma=separator != ",")


def _find_header(rows: Sequence[Sequence[str]], required: Sequence[str]) -> tuple[int, int]:
    """How many required columns the best candidate row has, and its position."""
    found = [len(set(required) & set(map(column_key, row))) for row in rows[:HEADER_SEARCH_ROWS]]
    return (max(found), found.index(max(found))) if found else (0, 0)


def _text_rows(path: Path, content: bytes, required: Sequence[str]) -> tuple[list[list[str]], str]:
    def parse(separator: str, limit: int, strict: bool = False) -> list[list[str]]:
        lines = io.StringIO(text, newline=None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        return list(islice(reader, limit))

    readings = from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    if not readings:
        raise InputError(f"{path}: this is not a text file in a usual encoding. Save it as 'CSV UTF-8' or xlsx.")
    text = str(min(readings, key=lambda reading: ENCODINGS.index(reading.encoding)))
    try:
        separator = max(",;\t|", key=lambda s: _find_header(parse(s, HEADER_SEARCH_ROWS), required)[0])
        # Strict parsing stops an unclosed quote from swallowing the rows below it.
        return parse(separator, MAX_ROWS + 1, strict=text.count('"') % 2 == 1), separator
    except csv.Error as error:
        raise InputError(f"{path}: this is not a readable CSV file; check its quotes ({error}).") from None


def _sheet_rows(path: Path, content: bytes, required: Sequence[str]) -> list[list[str]]:
    try:
        sheets = pd.read_excel(io.BytesIO(content), None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    except (ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: this is not a readable xlsx workbook ({error}).") from None
    # Only a cell with an error comes back as missing.
    rows = {name: sheet.fillna("#N/A").to_numpy().tolist() for name, sheet in sheets.items()}
    complete = [name for name in rows if _find_header(rows[name], required)[0] == len(required)]
    if len(complete) > 1:
        raise InputError(f"{path}: the sheets {some(complete)} could each be the table. Keep one.")
    return max(rows.values(), key=lambda sheet: _find_header(sheet, required)[0])


def _refuse_header(path: Path, names: Sequence[str], required: Sequence[str]) -> NoReturn:
    missing = next(name for name in required if name not in names)
    others = [name for name in names if name and name not in required]
    hint = suggest(missing, others) if others and len(others) < len(names) else ""
    hint = hint if hint.startswith("Did") else f"The header needs: {', '.join(required)}."
    raise InputError(f"{path}: the column '{missing}' is missing. {hint}")


def _cells(path: Path, rows: list[list[str]], required: Sequence[str]) -> pd.DataFrame:
    found, start = _find_header(rows, required)
    names = [column_key(name) for name in rows[start]] if rows else []
    if found < len(set(required)):
        _refuse_header(path, names, required)
    while not names[-1]:
        names.pop()
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{path}: the column '{min(repeated)}' appears more than once.")
    body = {}
    for number, row in enumerate(rows[start + 1 :], start + 2):
        cells = [cell.strip() for cell in row]
        if any(cells[len(names) :]):
            raise InputError(f"{path}, row {number}: more cells than the header has; check its quotes.")
        if any(cells) and row != rows[start]:
            body[number] = cells[: len(names)] + [""] * (len(names) - len(cells))
    if not body:
        raise InputError(f"{path}: the table has a header but no rows.")
    table = pd.DataFrame(list(body.values()), list(body), names, dtype="str")
    return table[[name for name in names if name]].apply(_one_spelling)


def _one_spelling(cells: pd.Series) -> pd.Series:
    """Text that looks the same is the same, except in file names, which must match the disk."""
    if not re.fullmatch(r"(\w+_)?(path|mask|file)|sample_id", str(cells.name)):
        cells = cells.str.normalize("NFKC").str.replace(INVISIBLE, "", regex=True).str.strip()
    return unquote(cells)
