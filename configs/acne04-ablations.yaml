# Give this after acne04-cpu.yaml or acne04-paper.yaml: both methods, with every ablation.
study: acne04-ablations
run:
  - global
  - count_rule
  - count_trees
  - lens_grf
  - cg_haf_global
  - cg_haf
  - count_rule_oracle
  - count_trees_oracle
  - lens_grf_oracle
  - lens
  - oracle
ablate: [lens, oracle, cg_haf, cg_haf_global]

models:  # thirty ablations of LENS-GRF take one seed each, to suit a CPU
  lens: {like: lens_grf, seeds: [0]}
  oracle: {like: lens_grf_oracle, seeds: [0]}

statistics:
  primary: [lens_grf, global]
  comparisons: [[lens_grf, count_rule], [cg_haf, cg_haf_global], [cg_haf, count_rule], [cg_haf, lens_grf]]

bundles:
  models: [lens_grf, cg_haf]
