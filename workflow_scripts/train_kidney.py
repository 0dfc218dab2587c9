from oncobench.job import run
from oncobench.kidney.pipeline import plan_run
from oncobench.training.runs import train_run

run(snakemake, plan_run, train_run)
