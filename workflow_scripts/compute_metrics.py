from oncobench.evaluation.metrics import write_metrics
from oncobench.job import run

run(snakemake, write_metrics)
