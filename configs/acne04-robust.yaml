# The presets `robust` and `fast` on ACNE04, and both on photos that are made worse:
#   snakemake --cores 8 --configfile configs/acne04-robust.yaml --config data=/path/to/ACNE04
study: acne04-robust
data: data/acne04  # the folder that holds Classification/ and Detection/
run: [robust, fast]

cohorts:
  acne04:
    layout: acne04
    splits: drawn               # a subject's photos, and shots of one face, stay together
    allow_missing_photos: true  # public copies lack some photos; the report counts them

stress: {report: true, jpeg: 20, blur: 0.004, shake: 0.01, shadow: 0.4, tilt: 25}
