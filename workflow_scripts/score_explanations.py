from oncobench.job import run
from oncobench.mammography.explanations.scores import score_explanations

run(snakemake, score_explanations)
