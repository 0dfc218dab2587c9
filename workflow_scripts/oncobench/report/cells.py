"""A table's cells, and its forms: for the page, as numeric CSV, and as LaTeX that fits an A4 page."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from oncobench.cohorts.study import Cell, Table

COLUMNS_ON_PAPER, COLUMNS_ON_PAGE = 4, 7
LATEX_NAMES = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
LATEX_SIGNS = {"±": r"\pm", "×": r"\times", "−": "-", "≥": r"\geq", "≤": r"\leq", "²": "^2", "µ": r"\mu", "μ": r"\mu"}
LATEX_ESCAPES = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {mark: rf"\text{name}{{}}" for mark, name in LATEX_NAMES.items()}
    | {mark: f"${sign}$" for mark, sign in LATEX_SIGNS.items()}
    | {"–": "--", "[": "{[}", "]": "{]}", "*": "{*}", "\n": r"\newline ", "\0": r"\allowbreak{}"}
)
BREAKS = re.compile(r"[_=|/:-](?=\w)|[^\s_=|/:-]{8}(?=[^\s_=|/:-]{4})")


def estimate(row: Any, signed: bool = False) -> Cell | str:
    """A row of `summary.csv`, with its spread over seeds and its interval."""
    if row is None:
        return ""
    form = "+" * signed + ("z.3f" if abs(row.mean) < 2 else "z.1f")
    spread = "" if pd.isna(row.sd) else f" ± {row.sd:{form.lstrip('+')}}"
    bounds = "" if pd.isna(row.ci_low) else f"\n({row.ci_low:{form}} to {row.ci_high:{form}})"
    numbers = {"": row.mean, "sd": row.sd, "ci_low": row.ci_low, "ci_high": row.ci_high}
    return Cell(f"{row.mean:{form}}{spread}{bounds}", numbers)


def numeric(table: Table) -> pd.DataFrame:
    """A column for each number in a cell."""
    columns: dict[str, pd.Series] = {}
    for name, cells in table.cells.reset_index(drop=True).items():
        parts = pd.DataFrame([cell.numbers if isinstance(cell, Cell) else {"": cell or None} for cell in cells])
        columns |= {f"{name} {part}".strip(): values for part, values in parts.dropna(axis=1, how="all").items()}
    return pd.DataFrame(columns)


def parts(table: Table, most: int) -> Iterator[pd.DataFrame]:
    """The texts, in even parts of at most so many columns besides the first, which each repeats."""
    texts, others = table.cells.map(str), len(table.cells.columns) - 1
    step = -(-others // -(-others // most)) if others else 1
    for start in range(1, max(2, others + 1), step):
        yield texts.iloc[:, [0, *range(start, min(start + step, others + 1))]]


def latex(table: Table, title: str) -> str:
    """Columns have fixed shares of the line, and long words may break."""
    lines = [r"% Needs \usepackage{array,booktabs,longtable}"]
    for number, part in enumerate(parts(table, COLUMNS_ON_PAPER)):
        others = len(part.columns) - 1
        shares = [0.24 if others > 2 else 0.4, *[(0.76 if others > 2 else 0.6) / max(1, others)] * others]
        layout = "".join(
            rf">{{\raggedright\arraybackslash}}p{{\dimexpr{share - 0.001:.3f}\linewidth-2\tabcolsep}}"
            for share in shares
        )
        caption = _escaped(f"{table.heading}{' (continued)' * bool(number)}: {title}.")
        header, *body = (" & ".join(map(_escaped, row)) + r" \\" for row in [part.columns, *part.to_numpy()])
        lines += [
            r"{\footnotesize\setlength{\tabcolsep}{2pt}",
            rf"\begin{{longtable}}{{{layout}}}",
            rf"\caption{{{caption}}} \\",
        ]
        lines += [r"\toprule", header, r"\midrule\endfirsthead\toprule", header, r"\midrule\endhead", *body]
        lines.append(r"\bottomrule\end{longtable}}")
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    return BREAKS.sub("\\g<0>\0", str(text)).translate(LATEX_ESCAPES)
