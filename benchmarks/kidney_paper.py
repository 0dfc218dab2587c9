"""All of `configs/kidney-paper.yaml`."""

from functools import partial

from benchmarks import release

NEEDS = "ONCOBENCH_TEST_DATA"


def prepare(folder):
    release.unpack(folder)
    return release.real_data() and "`configs/kidney-paper.yaml`, against release 0.1.0"


def run(folder, side):
    options = ["--configfile", release.ROOT / "configs/kidney-paper.yaml", "--config", f"data={release.real_data()}"]
    return release.snakemake(folder, side, *options), release.mean_auc(folder, side)


baseline, product = (partial(run, side=side) for side in release.SIDES)
