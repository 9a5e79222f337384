# The headline study: `best` on ACNE04, in five folds that keep people apart, on a laptop's CPU:
#   snakemake --cores 8 --configfile configs/acne04-best.yaml --config data=/path/to/ACNE04
# `best` is defined in config.yaml, and is also what a cohort of your own runs.
study: acne04-best
data: data/acne04  # the folder that holds Classification/, Detection/ and, if you have it, subjects.csv
run: [best]

cohorts:
  acne04:
    layout: acne04
    splits: drawn               # a subject's photos, and shots of one face, stay together
    allow_missing_photos: true  # public copies lack some photos; the report counts them
