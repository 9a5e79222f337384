"""What the rules ask of the config. It loads with Snakemake alone installed."""
