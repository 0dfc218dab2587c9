from oncobench.job import run
from oncobench.mammography.maps import extract_maps

run(snakemake, extract_maps)
