# The settings, with their defaults. As shipped, this file runs the synthetic demo. Those that belong
# to one kind of model or detector are listed in the defaults.yaml that `acnegrade init` writes.
# For a study of your own, write what differs in another file and pass it with --configfile.
# Its mappings are merged into these; its lists replace them.

study: null           # outputs go to {results}/{study}/; null: the cohort's name
results: results
cache: results/cache  # shared by all studies; deleting it loses time and nothing else
data: .               # the cohorts' relative paths start here
splits: splits        # drawn splits are saved as {splits}/{cohort}.csv; keep them
shards: 1             # jobs that share each encoder's or detector's photos, on a cluster
device: auto          # auto: CUDA where there is one; cpu; cuda: fail without a GPU

# The models to train and report. null: those of `usual_run` that the cohort can feed.
run: null
usual_run:
  demo: [best, global, count_rule, lens_grf, cg_haf, count_rule_oracle, lens_grf_oracle]  # the first two are its primary comparison
  own: [best, best_fixed]
ablate: []  # models of `run` that are also run with every ablation of their kind

# Named entries. Each states what differs from `defaults` below, or, with `like: NAME`, from
# another entry of its kind.
models:
  global: {kind: global}
  count_rule: {kind: count_rule}
  lens_grf: {kind: lens_grf}
  cg_haf:
    kind: cg_haf
    confidence: 0.1
    global_head:
      {balanced: true, count_sigma: 3, count_weight: 0.5, agreement_weight: 0.5, teacher_weight: 0.5, inner_folds: 1}
  cg_haf_global: {like: cg_haf, kind: global}
  count_trees: {kind: count_trees}
  best: {kind: ordinal, boxes: density}
  best_fixed: {like: best, thresholds: fixed}
  fast: {like: best, boxes: fast}
  robust: {like: best, boxes: robust}
  lens_grf_published: {like: lens_grf, fusion: {shortcut: false}}  # differs on small cohorts only
  lens_grf_density: {like: lens_grf, boxes: density, confidence: 0}
  cg_haf_density: {like: cg_haf, boxes: density, confidence: 0}
  count_rule_oracle: {like: count_rule, boxes: rater}
  count_trees_oracle: {like: count_trees, boxes: rater}
  lens_grf_oracle: {like: lens_grf, boxes: rater}

# Changes that any model of a kind can be run with, as MODEL.NAME: lens_grf_oracle.no_cnn is one.
ablations:
  lens_grf:
    no_cnn: {fusion: {appearance: false}}
    no_gate: {fusion: {gate: false}}
    no_prior: {fusion: {prior: false}}
    no_summary: {fusion: {summary: false}}
    mean_pool: {fusion: {pooling: mean}}
    concat: {fusion: {residual: false}}
    no_count_loss: {fusion: {count_weight: 0}}
    no_consistency_loss: {fusion: {consistency_weight: 0}}
    no_anchor_loss: {fusion: {anchor_weight: 0}}
    k8: {max_lesions: 8}
    k32: {max_lesions: 32}
    filled_mask: {mask: afss_filled}
    no_mask: {mask: none}
    resnet50: {encoder: resnet50}
    no_cross_fitting: {global_head: {inner_folds: 1}}
  global: &training_parts  # for cg_haf_global
    no_mask: {mask: none}
    no_balance: {global_head: {balanced: false}}
    no_distribution: {global_head: {count_sigma: 0}}
    no_count_loss: {global_head: {count_weight: 0, agreement_weight: 0}}
    no_teacher: {global_head: {teacher_weight: 0}}
  cg_haf:  # the model itself is F4, and F0 is its global branch alone
    <<: *training_parts
    f0: {stack: {features: [probabilities]}}
    f1: {stack: {features: [probabilities, count_grade]}}
    f2: {stack: {features: [probabilities, count_grade, count]}}
    f3: {stack: {features: [probabilities, count_grade, count, confidence]}}
    local: {stack: {features: [count_grade, count, confidence, area]}}
    out_of_fold: {stack: {fit_on: out_of_fold}, global_head: {inner_folds: 4}}
    candidate: {stack: {conditioned: always}}
    gated: {stack: {conditioned: gated}}

cohorts:
  demo:
    layout: demo
    folder: photos
    table: labels.csv
    boxes: boxes
    grade_is_of: photo
    count_types: {inflammatory: [papule, pustule, nodule], non_inflammatory: [comedone]}
    transfer_to: [demo_external]
  demo_external:  # another clinic: three views, its own scale, and three raters who drew on crops
    layout: demo
    drawing: {external: true, subjects: 4, duplicates: 0, size: 640, framing: 0.65, seed: 1}
    folder: photos
    table: labels.csv
    scale: pillsbury
    grade_is_of: visit
    raters:
      a: {grade: grade_a, boxes: boxes/a, crops: crops/a}
      b: {grade: grade_b, boxes: boxes/b, crops: crops/b}
      c: {grade: grade_c, boxes: boxes/c, crops: crops/c}
    reference: median
    mapping: {Mild: Grade 1, Moderate: Grade 2, Severe: Grade 3, Very severe: Grade 4}
    adapt_criterion: true

encoders:
  face:
    weights: google/vit-base-patch16-224@3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3
  patch:
    weights: &resnet18 timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
    size: 80
  dense:
    weights: facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056
    size: 448
    tile: 224
    layers: [4, 8]
    lesion_pixels: 21
    face_finder: finder
    worsened_views: 2
  dense_fast: {like: dense, size: 336, tile: 168, layers: [6], lesion_pixels: 16, worsened_views: 1}
  dense_robust: {like: dense, worsened_views: 4}
  dense_wide:
    like: dense
    weights: facebook/dinov2-base@f9e44c814b77203eaa57a6bdbbd535f21ede1415
    size: 448
    layers: [8]
  finder: {like: dense, size: 224, tile: null}
  resnet50: {weights: timm/resnet50.a1_in1k@767268603ca0cb0bfe326fa87277f19c419566ef}
  sketch: {weights: *resnet18, size: 96}  # proposes near-duplicates

detectors:
  yolo: {}
  density: {kind: density, train: true}
  light: {kind: density, train: true, density: {width: 32, epochs: 5}}
  fast: {kind: density, train: true, density: {encoders: [dense_fast], epochs: 8}}
  robust: {kind: density, train: true, density: {encoders: [dense_robust], epochs: 14}}

masks:
  afss: {}
  afss_filled: {mode: afss_filled}
  none: {mode: none}

# Grade names in rising order, and the highest lesion count of each grade but the last.
scales:
  hayashi:  # its limits hold for a photo of half a face
    grades: [Mild, Moderate, Severe, Very severe]
    count_limits: [5, 20, 50]
  pillsbury:
    grades: [Grade 1, Grade 2, Grade 3, Grade 4]
    count_limits: null
    first_number: 1
  iga:
    grades: [Clear, Almost clear, Mild, Moderate, Severe]
    count_limits: null
    first_number: 0

# Each photo is encoded plain and in this many seeded views. A training epoch draws one of them.
augmentation:
  views: 1
  flip: 0.5         # probability
  rotation: 10      # degrees, either way
  brightness: 0.1
  contrast: 0.1
  seed: 0

audit:
  near_duplicates: true  # false: identical files only, with no encoder
  encoder: sketch
  neighbours: 16         # the most alike photos that each photo is matched against

# What a rater's crop must meet to be placed on its photo.
registration:
  max_side: 1600     # both are shrunk to this; `max_error` is in those pixels
  min_matches: 12
  min_inliers: 10
  min_inlier_ratio: 0.45
  max_error: 3       # the inliers' median
  scale: [0.5, 2]
  max_rotation: 15   # degrees
  min_agreement: 0.5 # of the two pictures' fine detail, once aligned
  pictures: false    # true: draw each fit. These show faces.

statistics:
  resamples: 5000
  seed: 0
  primary: null      # the one comparison that the study is for, as [lens_grf, global]
  # The Holm family, as pairs: [[lens_grf, global], ...]. null: all pairs of unprivileged models.
  # Each model's ablations are a family of their own.
  comparisons: null
  subgroups: null    # columns of the table; null: those such as sex, age and skin type

# Frozen models, for grading new photos and for transfer.
bundles:
  models: null             # null: all of `run` but ablations
  include_encoders: false  # true: copy public encoders in, for use with no network
  coverage: 0.9            # how often the set of plausible grades holds the true one, of each grade
  sensitivity: 0.97        # how often a photo of the two highest grades is routed to a clinician
  flagged_share: 0.04      # of ordinary photos, that the shift monitor may flag

# The target `stress`. A change that is null is left out.
stress:
  report: false  # true: the report includes it
  photos: 50     # of each fold's test photos
  shrink: 0.4    # the photo's side, as a share of its wider frame's
  blur: 0.008    # sigma, as a share of the long side
  jpeg: 8        # quality
  cast: 0.25     # blue rises and red falls by this share
  dim: 0.35      # the share of brightness that is left
  shake: null    # how far the camera moves, as a share of the long side
  shadow: null   # the share of brightness that is left in the right half
  tilt: null     # degrees

# The target `learning_curve`: a model is trained again on fewer grades, and on fewer boxes.
learning_curve:
  report: false  # true: the report includes it
  model: best
  photos: [25, 50, 100, 200, 400, 800, 1600, 3200, 6400]  # those that a fold has, and then all
  folds: null    # null: the first that the cohort runs

# The target `grade`: every bundle grades these photos.
grading:
  photos: null   # a folder
  table: null    # with the columns image, subject and, if you have them, visit and view
  routing: null  # your own guards and wording
  review: false  # true: write a page that shows the photos
  real_values: []  # as for a cohort
  leave_out: []  # regions that do not count: forehead, left_cheek, right_cheek, nose or chin
  count_outside: false  # true: lesions on the neck, ears, lips and eyes count too
  mirrored: false  # true: the photos are mirror images, as some selfies are

defaults:
  cohort:
    layout: own       # own, acne04 (the release as it unpacks) or demo
    folder: .         # the photos; for acne04, the folder with Classification/ and any subjects.csv
    table: null       # CSV, TSV, xlsx or Parquet; null: `folder` has a folder for each grade
    sheet: null       # of an xlsx file; null: the first that holds such a table
    columns: {}       # your names for image, grade, count, subject, visit, view and split;
                      # `image: [Left, Front]` for a row for each visit and a column for each view
    source: null      # where, when and by whom the photos were taken; for the report and the card
    note: null        # what readers must know of these data; the report and model card repeat it
    scale: hayashi
    first_grade: null   # 0 or 1: the number that means the lowest grade
    grade_is_of: auto   # photo, or visit: its views together. auto: as the table shows
    boxes: null         # one or a list: VOC, YOLO or LabelMe folder; COCO, CVAT, Label Studio or table
    raters: {}          # NAME: {grade: COLUMN, boxes: PATH, crops: FOLDER}, each part optional
    reference: null     # the true grade: a rater, `median` or a column; null: the column `grade`
    reference_boxes: null  # the rater whose boxes are the truth; null: `boxes`, or the first
    box_suffix: null       # xml, txt or json, where a folder holds several formats
    no_boxes_means: auto   # no_lesions, not_annotated, or auto: an empty entry, if its labels agree
    rescale_boxes: false   # true: boxes drawn on a resized copy are scaled to the photo
    lesion_types: null     # the box classes that count as lesions; null: all but moles, scars, faces, ...
    rename_types: {}       # such as {papula: papule, other: null}; null leaves a class out
    count_types: null      # count these apart: {inflammatory: [papule, pustule], other: [comedone]}
    trust_box_classes: false  # true: keep the box classes even if they give the grade away
    lesion_size: null      # a typical box's side, in the photos' pixels; null: as its boxes show
    allow_missing_photos: false  # true: go on without listed photos that are absent,
    skip_bad_photos: false       # without those that are unreadable or have no grade,
    skip_bad_boxes: false        # and without faulty boxes. The report lists them all.
    real_values: []        # counts that look like codes for "missing" but are real, such as [99]
    common_only: false     # true: only subjects whose every crop was registered
    splits: auto           # given, drawn, or auto: given if the cohort has any
    fold_count: 5          # of drawn splits
    folds: null            # those to run, from 0; null: all
    validation_share: 0.1  # of the training photos, where the cohort names no validation part
    split_seed: 0
    # To try fewer labels: the most photos that a fold learns from, and the most whose counts and
    # boxes it sees. null: all. The test photos are scored with all their labels.
    learn_from: {photos: null, counts: null, boxes: null}
    audit_with: []         # further cohorts to check, and to search for this one's photos
    unit: auto             # what is scored: photo or visit. auto: visit if graded so, or in transfer
    combine: highest       # a visit's views: by highest grade, mean probability or summed_count
    transfer_to: []        # cohorts on which this one's frozen models are scored too
    mapping: null          # for transfer from another scale: {its grade: this cohort's, ...}
    adapt_criterion: false # true: refit count rules to this cohort's grades, from raters' boxes
    # demo: `framing` is the share of a photo's height that the head takes. With `by_type`,
    # the mix of lesion types sets a grade from 1 to 4, and their number says nothing.
    drawing:
      {subjects: 49, duplicates: 4, size: 640, framing: 1, external: false, by_type: false, seed: 0}

  encoder:
    weights: null       # a Hub name, as owner/name or owner/name@revision; a folder; or a file
    architecture: null  # the timm model that a bare file is for
    size: 224           # pixels a side
    precision: null     # fp32, bf16, int8, or auto: the fastest that the machine has;
                        # null: auto for an encoder with `layers`, and fp32 for the others
    # For grids of tokens only:
    layers: null        # blocks of a ViT or stages of a CNN, from 1; null: the last
    tile: null          # encode in tiles of this side, which costs less; null: whole
    lesion_pixels: null # a lesion's width to aim at: `size` grows if the cohort's boxes are far smaller
    skip_skinless: false  # true: a tile that shows no skin is taken to be grey, and not encoded
    face_finder: null   # an encoder that finds the face, so that only the face is encoded
    worsened_views: 0   # copies of each photo to train on, with grafts and a worse camera's faults

  detector:
    kind: yolo          # yolo, or density: small heads on cached tokens
    cohorts: null       # whose boxes it learns from; null: those of the model's cohort
    train: true         # false: use its `weights` as they are
    max_boxes: 300

  mask:
    mode: afss          # afss, afss_filled (holes filled) or none
    cr: [133, 173]
    cb: [77, 127]
    max_side: 1024      # the sizes below are in pixels of the photo shrunk to this
    opening: 3
    dilation: 6         # radius
    feather: 2.0        # sigma
    background: 128     # grey level
    min_coverage: 0.1   # a photo with less skin than this is flagged

  model:
    kind: lens_grf      # global, count_rule, count_trees, lens_grf, cg_haf or ordinal
    ablates: null       # a model that this one is reported as an ablation of
    cohort: null        # null: your cohort, or else the demo
