"""The target `preprocess` through Snakemake, start-up and contact sheet included."""

import os
from concurrent.futures import ProcessPoolExecutor

from tests.commands import oncobench, write_config

from benchmarks.common import timed, write_films
from benchmarks.image import coarse, recipe
from oncobench.cohorts.jobs import Store
from oncobench.mammography.store import ImageStore

COUNT = 400


def prepare(folder):
    write_films(folder, 8, COUNT)
    # One image size, as for the baseline. The models that learn from crops would add a store of their own.
    cohort = {"source": "mammography-table", "path": "cohort.csv", "models": ["convnext"]}
    write_config(folder, run="films", data=".", cohorts={"films": cohort})
    return f"`preprocess` on {COUNT} such files"


def baseline(folder):
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        return timed(
            lambda: list(pool.map(recipe, [folder / f"{number}.dcm" for number in range(COUNT)], chunksize=10))
        )


def product(folder):
    seconds, _ = timed(lambda: oncobench(folder, "run", "preprocess"))
    inspected = next(folder.glob("results/stores/*/*/inspected.csv"))
    store = ImageStore(Store(inspected, inspected.with_name("lesions_or_scans.csv")))
    return seconds, [coarse(store[f"{number}.dcm"]) for number in range(COUNT)]
