from oncobench.job import run
from oncobench.report.sheets import draw_contact_sheet

run(snakemake, draw_contact_sheet)
