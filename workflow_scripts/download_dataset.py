from oncobench.cohorts.download.datasets import download_dataset
from oncobench.job import run

run(snakemake, download_dataset)
