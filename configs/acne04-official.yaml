# Give this after another ACNE04 config, to compare with papers. The official folds have many people
# on both sides, so the report gives the score on all test photos beside that on those not leaked.
study: acne04-official
cohorts:
  acne04: {splits: given}
