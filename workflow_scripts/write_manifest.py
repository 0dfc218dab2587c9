from oncobench.cohorts.manifest import write_manifest
from oncobench.job import run

run(snakemake, write_manifest)
