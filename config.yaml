# Every setting, with its default. As shipped, this file runs the synthetic demo.
# For a study of your own, write what differs in another file and pass it with --configfile.
# Its mappings are merged into these; its lists replace them.

study: demo           # outputs go to {results}/{study}/
results: results
cache: results/cache  # shared by all studies; deleting it loses time and nothing else
data: .               # the cohorts' relative paths start here
device: auto          # auto: CUDA where there is one; cpu; cuda: fail without a GPU

# The models to train and report.
run: [global, count_rule, lens_grf, count_rule_oracle, lens_grf_oracle]

# Named entries. Each states what differs from `defaults` below, or, with `like: NAME`, from
# another entry of its kind.
models:
  global: {kind: global}
  count_rule: {kind: count_rule}
  lens_grf: {kind: lens_grf}
  count_rule_oracle: {like: count_rule, boxes: rater}
  lens_grf_oracle: {like: lens_grf, boxes: rater}

cohorts:
  demo: {layout: demo}

encoders:
  face:
    weights: google/vit-base-patch16-224@3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3
  patch:
    weights: &resnet18 timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
    size: 80

detectors:
  yolo: {}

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
  iga:
    grades: [Clear, Almost clear, Mild, Moderate, Severe]
    count_limits: null

# Each photo is encoded plain and in this many seeded views. A training epoch draws one of them.
augmentation:
  views: 1
  flip: 0.5         # probability
  rotation: 10      # degrees, either way
  brightness: 0.1
  contrast: 0.1
  seed: 0

statistics:
  resamples: 5000
  seed: 0
  # The Holm family, as pairs: [[lens_grf, global], ...]. null: all pairs of unprivileged models.
  comparisons: null

defaults:
  cohort:
    layout: csv       # csv, acne04 (the release as it unpacks) or demo
    folder: .         # csv: the photos; acne04: the folder that holds Classification/
    table: null       # csv: the table of labels
    boxes: null       # csv: a folder of Pascal VOC files
    scale: hayashi
    first_grade: null   # csv: 0 or 1, where the table gives grades as numbers
    lesion_types: null  # the box classes that count as lesions; null: all
    folds: [0]          # acne04: any of 0 to 4
    validation_share: 0.1  # of the training photos, where the cohort names no validation part
    test_share: 0.2        # where the cohort names no splits
    split_seed: 0
    allow_missing_photos: false  # true: listed photos that are absent are counted and left out
    drawing: {subjects: 56, duplicates: 4, size: 640, seed: 0}  # demo

  encoder:
    weights: null       # a Hub name, as owner/name or owner/name@revision; a folder; or a file
    architecture: null  # the timm model that a bare file is for
    size: 224           # pixels a side
    precision: fp32     # bf16 is about twice as fast on processors that have it

  detector:
    # resnet18: a YOLO head on the weights in `backbone`. Or any Ultralytics architecture, such as
    # yolo11n.yaml, or a YAML file of your own: these start from scratch.
    architecture: resnet18
    backbone: *resnet18
    weights: null       # start from these instead: a .pt file, or a name such as yolo11s.pt
    train: true         # false: use `weights` as they are
    image_size: 640     # photos are scaled to this long side
    training:
      tile: 160         # train on tiles of this side; null: on whole photos
      empty_tiles: 0.25 # the share of lesion-free tiles that is kept
      epochs: 6
      batch: 16
      learning_rate: 0.002
      mosaic: 0.0       # probability
      precision: fp32   # or bf16
      seed: 0
    confidence_floor: 0.01  # detections are cached down to here
    nms_iou: 0.5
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
    kind: lens_grf      # global, count_rule or lens_grf
    cohort: demo
    encoder: face
    mask: afss
    boxes: yolo         # a detector, or `rater`, which makes the model privileged
    confidence: 0.075   # boxes under this are dropped
    max_lesions: 16     # the most confident boxes become tokens
    patch_encoder: patch
    prior_smoothing: 0.08
    seeds: [0, 1, 2]
    global_head:
      <<: &training
        learning_rate: 1.0e-4
        weight_decay: 0.01
        batch: 8
        epochs: 40
        warmup_epochs: 5
        dropout: 0.25
      width: 768
    fusion:
      <<: *training
      patch_width: 192
      width: 256
      blocks: 2
      heads: 4
      count_cap: 65         # counts from here up share one bin
      count_smoothing: 0.1
      count_weight: 0.15
      consistency_weight: 0.10
      anchor_weight: 0.06
