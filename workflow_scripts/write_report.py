from oncobench.job import run
from oncobench.report.page import write_report

run(snakemake, write_report)
