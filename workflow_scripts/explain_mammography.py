from oncobench.job import run
from oncobench.mammography.explanations.explain import explain

run(snakemake, explain)
