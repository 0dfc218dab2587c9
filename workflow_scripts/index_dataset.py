from oncobench.cohorts.index import index_dataset
from oncobench.job import run

run(snakemake, index_dataset)
