"""IDs as spreadsheets and typists leave them."""

import pandas as pd

WRECKS = {
    r"(?i)#+|#[A-Z/0]+[!?]?": "is a spreadsheet's error",
    r"(?i)\d([.,]\d+)?E\+\d+": "was rounded by a spreadsheet",
    r"\d{4}-\d\d-\d\d 00:00:00|\d\d?-{month}|{month}-\d\d": "was turned into a date by a spreadsheet",
    r"(?i)n/a|nan|null|none|unknown|missing|\[.*\]|\W+": "says that the ID is not known",
}
MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
SPREADSHEET_DIGITS = 15


def wrecked(ids: pd.Series) -> dict[str, pd.Series]:
    """For each way of losing an ID, the cells that show it."""
    found = {problem: ids.str.fullmatch(pattern.replace("{month}", MONTH)) for pattern, problem in WRECKS.items()}
    long = ids[ids.str.fullmatch(rf"\d{{{SPREADSHEET_DIGITS + 1},}}")]
    if long.nunique() >= 5 and long.str[SPREADSHEET_DIGITS:].str.fullmatch("0+").all():
        found[f"was cut to {SPREADSHEET_DIGITS} digits by a spreadsheet"] = ids.isin(long)
    return found


def plain_spelling(ids: pd.Series) -> pd.Series:
    """Equal for `007`, `7` and `7.0`, and for `P-1`, `p_1` and `P1`; but not for `1-12` and `11-2`."""
    whole = ids.astype("str").str.casefold().str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
    runs = whole.astype(object).str.findall(r"\d+|[^\W\d_]+")
    return runs.map(lambda own: "".join(f"{int(run)}." if run.isdecimal() else run for run in own)).astype("str")
