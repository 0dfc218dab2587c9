from oncobench.job import run
from oncobench.kidney.extraction import prepare_encoders

run(snakemake, prepare_encoders)
