from oncobench.job import run
from oncobench.mammography.train import plan_run
from oncobench.training.pilot import pilot_run

run(snakemake, plan_run, pilot_run)
