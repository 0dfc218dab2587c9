"""`python -m benchmarks [ROW ...]`. Each side of a row runs in a process of its own."""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

ROWS = [
    "image",
    "preprocess",
    "inference",
    "training",
    "schedule",
    "patches",
    "slides",
    "kidney",
    "attention",
    "optimiser",
    "scheduler",
    "bootstrap",
    "survival",
    "demo",
    "stacked",
    "predict_patient",
    "download",
    "gpu",
]


def _call(module: str, function: str, folder: Path) -> tuple[Any, float]:
    result = getattr(import_module(f"benchmarks.{module}"), function)(folder)
    return result, max(
        resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    ) / 1e6


def isolated(module: str, function: str, folder: Path) -> tuple[Any, float]:
    """The function's result, and the peak memory of its largest process in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, module, function, folder).result()


def compare(name: str) -> bool:
    """A row's module has `prepare`, which gives a title or None to skip, and `baseline` and `product`,
    which give seconds and a result. `agreement.py` judges the two results."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        title = isolated(name, "prepare", folder)[0]
        if not title:
            print(f"| {name} | skipped: needs {import_module(f'benchmarks.{name}').NEEDS} | | | | |")
            return True
        ((slow, expected), slow_memory), ((fast, found), fast_memory) = (
            isolated(name, side, folder) for side in ("baseline", "product")
        )
    agrees, evidence = import_module("benchmarks.agreement").CHECKS[name](expected, found)
    verdict = evidence if agrees else f"DISAGREE: {evidence}"
    print(
        f"| {title} | {slow:.3g} s | {fast:.3g} s | {slow / fast:,.1f}× | {slow_memory:.1f} / "
        f"{fast_memory:.1f} | {verdict} |",
        flush=True,
    )
    return bool(agrees)


def main() -> None:
    wanted = sys.argv[1:] or ROWS
    if wanted == ["scale"]:
        import_module("benchmarks.scale").main()
        return
    if unknown := set(wanted) - set(ROWS):
        sys.exit(f"There is no row '{min(unknown)}'. Choose from: {', '.join(ROWS)}; or `scale` alone.")
    print("| Work | Baseline | oncobench | Ratio | Peak GB | Agreement |\n|---|---|---|---|---|---|")
    sys.exit(sum(not compare(name) for name in wanted))


if __name__ == "__main__":
    import_module("benchmarks.__main__").main()  # so that child processes can import what they run
