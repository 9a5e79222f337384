# ACNE04, fold 0, with the published settings of LENS-GRF, on a GPU:
#   snakemake --cores 8 --use-conda --configfile configs/acne04-paper.yaml --config data=/path/to/ACNE04
# The heads' settings, the mask and the confidence of 0.075 are the defaults already. The paper
# fine-tunes its encoders; here they are frozen, and see a set of cached views.
study: acne04-paper
data: data/acne04  # the folder that holds Classification/ and Detection/
device: cuda
run: [global, count_rule, lens_grf, count_rule_oracle, lens_grf_oracle]

cohorts:
  acne04:
    layout: acne04
    folds: [0]

augmentation:
  views: 10

detectors:
  yolo:
    weights: yolo11s.pt
    image_size: 960
    # The paper does not say how its detector was trained. These follow Ultralytics' defaults.
    training: {tile: null, epochs: 100, mosaic: 1.0}
    nms_iou: 0.7
