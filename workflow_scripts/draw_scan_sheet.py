from oncobench.job import run
from oncobench.report.sheets import draw_scan_sheet

run(snakemake, draw_scan_sheet)
