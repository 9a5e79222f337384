# Give this after acne04-best.yaml: bundles of both kinds of model on the five folds, and their
# guards under stress. benchmarks/acne04_extras.py writes a further config, for transfer and raters.
study: acne04-frozen
run: [best, global, lens_grf_density, lens_grf_oracle]

augmentation: {views: 0}

defaults:
  model: {seeds: [0]}

statistics:
  primary: [best, lens_grf_density]

stress: {report: true, photos: 20}
