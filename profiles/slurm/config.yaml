# snakemake --workflow-profile profiles/slurm
# It needs snakemake-executor-plugin-slurm. Put in your cluster's names, and set `shards` and
# `device: cuda` in your config.
executor: slurm
jobs: 50
retries: 2  # each with twice the memory
latency-wait: 60
rerun-incomplete: true

default-resources:
  slurm_partition: cpu
  gpu_partition: gpu  # for every job that asks for a GPU
