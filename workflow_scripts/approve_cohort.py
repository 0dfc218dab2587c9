from oncobench.cohorts.approve import approve
from oncobench.job import run

run(snakemake, approve)
