default-resources:
  slurm_partition: cpu
  gpu_partition: gpu  # for every job that asks for a GPU
