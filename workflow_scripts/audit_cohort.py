from oncobench.cohorts.audit import write_audit
from oncobench.job import run

run(snakemake, write_audit)
