# ACNE04 as a clinic would have it, with one grade for each photo and no boxes or counts:
#   snakemake --cores 8 --configfile configs/acne04-grades-only.yaml --config data=/path/to/ACNE04
# The boxes only tell, afterwards, how often the map's peaks fall on a lesion.
study: acne04-grades-only
data: data/acne04  # the folder that holds Classification/
run: [best]

cohorts:
  acne04:
    layout: acne04
    splits: drawn               # a subject's photos, and shots of one face, stay together
    allow_missing_photos: true  # public copies lack some photos; the report counts them
    learn_from: {counts: 0, boxes: 0}
