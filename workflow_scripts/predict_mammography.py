from oncobench.job import run
from oncobench.mammography.trained import predict

run(snakemake, predict)
