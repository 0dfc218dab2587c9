from oncobench.evaluation.external import import_patches
from oncobench.job import run

run(snakemake, import_patches)
