from oncobench.job import run
from oncobench.kidney.trained import predict

run(snakemake, predict)
