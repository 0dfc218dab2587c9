from oncobench.workflow.running import run_rule

run_rule(snakemake)
