"""The demo, from `snakemake` to the report."""

from functools import partial

from benchmarks import release


def prepare(folder):
    release.unpack(folder)
    return "The demo, against release 0.1.0"


def run(folder, side):
    return release.snakemake(folder, side), release.mean_auc(folder, side)


baseline, product = (partial(run, side=side) for side in release.SIDES)
