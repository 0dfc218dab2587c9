from oncobench.job import run
from oncobench.kidney.scans import inspect_shard

run(snakemake, inspect_shard)
