"""`stacked` with its default settings on MMIST-ccRCC."""

from functools import partial

from benchmarks import release

CONFIG = "{run: mmist-ccrcc, cohorts: {mmist-ccrcc: {folds: 5, models: [stacked]}}}"
NEEDS = "ONCOBENCH_TEST_DATA"


def prepare(folder):
    release.unpack(folder)
    (folder / "stacked.yaml").write_text(CONFIG)
    return release.real_data() and "`stacked`, 5 folds and 3 seeds, to its metrics, against release 0.1.0"


def run(folder, side):
    options = ["--configfile", folder / "stacked.yaml", "--config", f"data={release.real_data()}"]
    return release.snakemake(folder, side, "metrics", *options), release.mean_auc(folder, side)


baseline, product = (partial(run, side=side) for side in release.SIDES)
