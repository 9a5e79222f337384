# Snakemake reads this by itself. Flags on the command line win.
rerun-incomplete: true  # a stopped run goes on with the same command
