"""Jobs, and what is fresh. Planning imports this, so it needs only what Snakemake brings."""
