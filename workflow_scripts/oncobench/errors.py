"""Failures that a user can act on. They are shown as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The message names the file or setting at fault and the cause."""


class UnusableScanError(InputError):
    """An intact file of a kind that the benchmark cannot use. A cohort sets it aside."""

    def __init__(self, path: object, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.reason = reason


class CollapseError(InputError):
    """Training reached a state from which no useful model can come."""


class ModelError(InputError):
    """A model breaks a rule of the training loop. The message lacks the model's name, which the loop adds."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or all of them."""
    names = sorted(choices)
    nearest = get_close_matches(str(word), names, n=1, cutoff=0.5)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


def some(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def listed(items: Iterable[object]) -> str:
    """All the items, as a sentence lists them."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last
