# Every part of the pipeline, on synthetic photos:
#   snakemake --cores 8 --configfile configs/demo-full.yaml
study: demo-full
run:
  - global
  - count_rule
  - count_trees
  - lens_grf
  - cg_haf_global
  - cg_haf
  - best
  - count_rule_oracle
  - count_trees_oracle
  - lens_grf_oracle
ablate: [lens_grf, lens_grf_oracle, cg_haf, cg_haf_global]

cohorts:
  demo_external:
    drawing: {subjects: 12}

detectors:
  yolo: {inner_folds: 2}

defaults:
  model: {seeds: [0, 1]}

statistics:
  primary: [lens_grf, global]
  comparisons: [[cg_haf, cg_haf_global], [lens_grf, count_rule], [best, lens_grf]]

stress: {report: true, photos: 8}
