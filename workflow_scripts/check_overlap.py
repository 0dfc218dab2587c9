from oncobench.cohorts.overlap import require_disjoint
from oncobench.job import run

run(snakemake, require_disjoint)
