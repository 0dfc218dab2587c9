from oncobench.job import run
from oncobench.kidney.extraction import extract_vectors

run(snakemake, extract_vectors)
