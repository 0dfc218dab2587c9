from oncobench.job import run
from oncobench.mammography.explain import explain

run(snakemake, explain)
