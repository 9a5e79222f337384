# ACNE04, fold 0, on a laptop's CPU:
#   snakemake --cores 8 --configfile configs/acne04-cpu.yaml --config data=/path/to/ACNE04
study: acne04-cpu
data: data/acne04  # the folder that holds Classification/ and Detection/
run: [global, count_rule, lens_grf, count_rule_oracle, lens_grf_oracle]

cohorts:
  acne04:
    layout: acne04
    folds: [0]
    allow_missing_photos: true  # public copies lack some photos; the report counts them

augmentation:
  views: 2

detectors:
  yolo:
    training: {epochs: 8}

defaults:
  model:
    confidence: 0.095  # the lowest count error on the validation photos
