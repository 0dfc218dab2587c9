"""Searching torch's many objects for garbage, on import and on the way out, would cost a process most of a second."""

import atexit
import gc


def collect_garbage_seldom() -> None:
    """Call this before the heavy imports."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
