# On top of study.yaml: one small model, on a cohort that fills every optional column of the tables.
run: [ordinal]
statistics: {comparisons: null}

cohorts:
  clinic:
    count_types: [comedone, papule]
    learn_from: {boxes: 6}

encoders:
  dense: {size: 64}

detectors:
  density:
    density: {min_steps: 20}
