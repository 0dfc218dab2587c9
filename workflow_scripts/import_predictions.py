from oncobench.evaluation.external import import_predictions
from oncobench.job import run

run(snakemake, import_predictions)
