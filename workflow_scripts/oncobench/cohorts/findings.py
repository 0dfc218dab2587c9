"""The rows of `audit.csv`. `summary` is safe to share; `detail` names patients and files."""

from collections.abc import Iterable
from typing import NamedTuple

from oncobench.errors import some

STOP, WARNING, NOTE = "stop", "warning", "note"
NAMED = 1000


class Finding(NamedTuple):
    """Something that the audit found, and how many patients, samples or scans it concerns."""

    kind: str
    severity: str
    number: int
    detail: str
    summary: str


def about(kind: str, severity: str, names: Iterable[str], summary: str) -> list[Finding]:
    """A finding on these names, if there are any. `{}` in the summary stands for their number."""
    distinct = sorted(set(names))
    sentence = summary.replace("{}", f"{len(distinct):,}")
    return [Finding(kind, severity, len(distinct), f"{sentence} {some(distinct, NAMED)}", sentence)] if distinct else []


def remark(kind: str, severity: str, text: str, number: int = 1) -> Finding:
    """A finding that names nobody."""
    return Finding(kind, severity, number, text, text)
