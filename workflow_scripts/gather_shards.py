from oncobench.cohorts.shards import gather_shards
from oncobench.job import run

run(snakemake, gather_shards)
