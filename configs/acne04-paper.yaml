# ACNE04, fold 0, with the published settings of LENS-GRF and CG-HAF, on a GPU:
#   snakemake --cores 8 --use-conda --configfile configs/acne04-paper.yaml --config data=/path/to/ACNE04
# The heads' settings, the mask and the confidences are the defaults already. The papers
# fine-tune their encoders; here they are frozen, and see a set of cached views.
study: acne04-paper
data: data/acne04  # the folder that holds Classification/ and Detection/
device: cuda
run: [global, count_rule, lens_grf, cg_haf_global, cg_haf, count_rule_oracle, lens_grf_oracle]

cohorts:
  acne04:
    layout: acne04
    folds: [0]

augmentation:
  views: 10

models:
  cg_haf: {encoder: convnext, boxes: yolo12}

encoders:
  convnext: {weights: timm/convnextv2_large.fcmae_ft_in22k_in1k}

detectors:
  yolo12: {like: yolo, weights: yolo12s.pt, nms_iou: 0.5}
  yolo:
    weights: yolo11s.pt
    image_size: 960
    # The paper does not say how its detector was trained. These follow Ultralytics' defaults.
    training: {tile: null, epochs: 100, mosaic: 1.0}
    nms_iou: 0.7
