from oncobench.evaluation.explanations import score_explanations
from oncobench.job import run

run(snakemake, score_explanations)
