from oncobench.features.weights import fetch_weights
from oncobench.job import run

run(snakemake, fetch_weights)
