from oncobench.job import run
from oncobench.mammography.preprocess import preprocess_shard

run(snakemake, preprocess_shard)
