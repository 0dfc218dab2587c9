"""Predictors as clinicians type them: numbers with units or limits, dates, and words."""

from dataclasses import dataclass

import pandas as pd

from oncobench.storage.user_table import DASHES, UserTable

NUMBER = (
    r"^(?P<limit>[<>≤≥~≈]=?)?\s*(?P<currency>[$€£])?\s*"
    r"(?P<number>[+\-−]?(?:\d[\d.,' ]*?|[.,]\d+)(?:e[+-]?\d+)?)\s*(?P<unit>(?:[%°$€£/]|[^\W\d_])[^<>]{0,15})?$"
)
SECOND_NUMBER = r"[ x×](?!10[\^*e])\d"  # as in 4 x 3 or 4 to 5, but not in x10^9/l
SUBSTAGE = r"[a-ex]\d?|is|mi"  # as in 3a: part of a category's name, and no unit
NO_NUMBER = (
    r"\[.*\]|\.+|unk(nown)?|missing|none|n\.?[/ ]?[adk]\.?|"
    r"not (available|applicable|done|known|recorded|reported|measured|assessed|evaluated|tested)"
)
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
DATE = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}([ t]\d\d?:[\d:.]+)?|(\d\d?[-. ]+)?({MONTHS})[a-z]*[-., ]+[\d, ]{{2,8}}"
DATE_FORMATS = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y"]
MOST_CODES = 12
UNIT_RATIO = 4  # numbers with a unit and without one must be about as large


@dataclass
class Reading:
    """A column's values, and in a few words how they were read."""

    values: pd.Series
    how: str
    unit: str = ""


def read_predictor(table: UserTable, name: str, like: list[str] | bool | None = None) -> Reading:
    """`like` is what a model learnt: True for numbers, or its words. Without it, the cells decide."""
    cells = table.text(name).str.lower()
    cells = cells[(cells != "") & ~cells.str.fullmatch(NO_NUMBER)]
    if isinstance(like, list) or (like is None and _are_words(cells, table.raw(name))):
        return _words(table, name, like or [])
    reading = _dates(table, name, cells) if _mostly(cells.str.fullmatch(DATE)) else _numbers(table, name, cells)
    return Reading(reading.values.reindex(table.cells.index), reading.how, reading.unit)


def _mostly(marks: pd.Series) -> bool:
    return bool(marks.mean() > 0.5)


def _are_words(cells: pd.Series, raw: pd.Series) -> bool:
    if _has_signs(raw):
        return True
    if cells.empty or _mostly(cells.str.fullmatch(DATE)):
        return False
    found = cells.astype(object).str.extract(NUMBER)
    numeric = found.number.notna() & ~found.unit.astype("str").str.fullmatch(SUBSTAGE)
    # A few codes that recur, such as stages 1, 2, 3a and 4, are categories even if most look like numbers.
    codes = cells.nunique() <= min(MOST_CODES, len(cells) / 3)
    return not numeric.all() and (codes or not _mostly(numeric))


def _has_signs(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(r"\d?\++|\+/-").any())


def _words(table: UserTable, name: str, learnt: list[str]) -> Reading:
    words = table.text(name).str.lower().str.removesuffix(".").str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    # Beside a plus, a minus is a result and not a gap.
    if "-" in learnt or (not learnt and _has_signs(table.raw(name))):
        words = words.mask(table.raw(name).isin(DASHES), "-")
    return Reading(words.replace("", None), "words")


def _numbers(table: UserTable, name: str, cells: pd.Series) -> Reading:
    found = cells.astype(object).str.extract(NUMBER).astype("str").fillna("")
    table.refuse((found.number == "") | found.unit.str.fullmatch(SUBSTAGE), name, "is not a number, as the others are")
    table.refuse(found.unit.str.contains(SECOND_NUMBER), name, "holds more than one number")
    values = table.numbers(name, found.number)
    units = (found.currency + found.unit).str.rstrip(". ").str.replace(r"(?<=[a-z]{2})s$", "", regex=True)
    unit = units[units != ""].mode().min() if (units != "").any() else ""
    table.refuse((units != "") & (units != unit), name, f"has another unit than the '{unit}' of other rows")
    bare, marked = values[units == ""].abs(), values[units != ""].abs()
    if unit and (marked.median() > UNIT_RATIO * bare.quantile(0.9) or UNIT_RATIO * marked.max() < bare.quantile(0.1)):
        table.refuse(units != "", name, "is far from the numbers without a unit. Give them all in one unit")
    how = "numbers" + f" in {unit}" * bool(unit) + ", with values such as <1 taken at their limit" * any(found.limit)
    return Reading(values, how, unit)


def in_years(dates: pd.Series) -> pd.Series:
    """Dates as numbers: the first of January 2019 is 2019.0."""
    return dates.dt.year + (dates.dt.day_of_year - 1) / 365.25


def _dates(table: UserTable, name: str, cells: pd.Series) -> Reading:
    days = cells.str.replace(r"[ t]\d\d?:[\d:.]+$", "", regex=True).str.replace(r"[-/., ]+", " ", regex=True)
    readings = [pd.to_datetime(days, format=pattern, errors="coerce") for pattern in DATE_FORMATS]
    best = max(readings, key=pd.Series.count)
    # "May" is both a short and a long name, so a column may need two formats for its names of months.
    best = best.fillna(pd.concat(readings[3:], axis=1).max(axis=1))
    table.refuse(best.isna(), name, "is not a date like the others, with a year of four digits. Write it as 2020-12-31")
    for other in (reading for reading in readings if reading.notna().all()):
        table.refuse(other != best, name, "could have the day or the month first. Write dates as 2020-12-31")
    return Reading(in_years(best), "dates, as years")
