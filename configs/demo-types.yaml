# Drawn faces whose grade rests on the types of their lesions, as on Pillsbury's scale.
study: demo-types
run: [best, best_total]
audit: {near_duplicates: false}
models:
  best_total: {like: best, composition: false}
cohorts:
  demo:
    drawing: {by_type: true, duplicates: 0}
    scale: pillsbury
    count_types: [comedone, papule, pustule, nodule]
    transfer_to: []
