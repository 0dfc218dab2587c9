from oncobench.evaluation.metrics import gather_tables
from oncobench.job import run

run(snakemake, gather_tables)
