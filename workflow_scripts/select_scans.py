from oncobench.job import run
from oncobench.kidney.pipeline import list_selected, plan_selection
from oncobench.training.runs import train_run

run(snakemake, plan_selection, train_run, list_selected)
