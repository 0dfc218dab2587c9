from oncobench.cohorts.phantoms.cohorts import write_phantoms
from oncobench.job import run

run(snakemake, write_phantoms)
