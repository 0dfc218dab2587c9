"""The typed config and the registry. Planning imports this, so it needs only what Snakemake brings."""
