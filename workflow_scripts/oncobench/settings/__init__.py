"""The validated config and the job plan. Snakemake imports these, so they need only its own dependencies."""
