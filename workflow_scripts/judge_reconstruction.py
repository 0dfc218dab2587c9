from oncobench.job import run
from oncobench.kidney.trained import judge_reconstruction

run(snakemake, judge_reconstruction)
