from oncobench.cohorts.split import write_splits
from oncobench.job import run

run(snakemake, write_splits)
