# Give this after another ACNE04 config. The official folds have many people on both sides; these
# keep a subject's photos and shots of one face together, which is closer to meeting new patients.
study: acne04-grouped
cohorts:
  acne04: {splits: drawn}
