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
    "predict_films",
    "download",
]


LONG_ROWS = ["kidney_paper"]  # these run only when they are named
OWN_TABLES = ["gpu", "scale"]
# What a skilled user would try in place of the plain baseline.
RIVALS = {
    "inference": ["compiled", "onnxruntime", "openvino"],
    "training": ["compiled"],
    "slides": ["compiled", "onnxruntime", "openvino"],
}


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
    """A row's module has `prepare`, which gives a title or None to skip. Its `baseline`, `product` and rivals
    give seconds and a result. `agreement.py` judges the baseline's result and the product's."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        title = isolated(name, "prepare", folder)[0]
        if not title:
            print(f"| {name} | skipped: needs {import_module(f'benchmarks.{name}').NEEDS} | | | | | |")
            return True
        ((slow, expected), slow_memory), ((fast, found), fast_memory) = (
            isolated(name, side, folder) for side in ("baseline", "product")
        )
        rivals = {rival: isolated(name, rival, folder)[0][0] for rival in RIVALS.get(name, [])}
    agrees, evidence = import_module("benchmarks.agreement").CHECKS[name](expected, found)
    verdict = evidence if agrees else f"DISAGREE: {evidence}"
    others = ", ".join(f"{rival} {seconds:.3g} s ({seconds / fast:.2f}×)" for rival, seconds in rivals.items())
    print(
        f"| {title} | {slow:.3g} s | {fast:.3g} s | {slow / fast:,.1f}× | {others} | {slow_memory:.1f} / "
        f"{fast_memory:.1f} | {verdict} |",
        flush=True,
    )
    return bool(agrees)


def main() -> None:
    wanted, known = sys.argv[1:] or [*ROWS, "gpu"], [*ROWS, *LONG_ROWS, *OWN_TABLES]
    if unknown := set(wanted) - set(known):
        sys.exit(f"There is no row '{min(unknown)}'. Choose from: {', '.join(known)}.")
    if rows := [name for name in wanted if name not in OWN_TABLES]:
        print("| Work | Baseline | oncobench | Ratio | Faster baselines | Peak GB | Agreement |\n" + "|---" * 7 + "|")
    agreements = [compare(name) for name in rows]
    agreements += [import_module(f"benchmarks.{name}").main() is not False for name in wanted if name in OWN_TABLES]
    sys.exit(agreements.count(False))


if __name__ == "__main__":
    import_module("benchmarks.__main__").main()  # so that child processes can import what they run
