import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field, PositiveFloat, PositiveInt

from acnegrade.detectors.spec import CrossFitting, Detector, FirstWeights
from acnegrade.settings import (
    InnerFolds,
    Precision,
    ProperShare,
    Seed,
    Settings,
    Share,
    local_encoder,
)

RESNET_YOLO = "resnet18"
CHECKPOINT_FILE = "model.pt"
PLAIN_FILE = "model.safetensors"  # the same without a pickle, for bundles
Side = Annotated[int, Field(ge=64, multiple_of=32)]


class YoloTraining(Settings):
    tile: Side | None = 160  # train on tiles of this side; null: on whole photos
    empty_tiles: Share = 0.25  # the share of lesion-free tiles that is kept
    epochs: PositiveInt = 6
    batch: PositiveInt = 16
    learning_rate: PositiveFloat = 0.002
    mosaic: Share = 0  # probability
    precision: Precision = "fp32"
    seed: Seed = 0


class Yolo(Detector):
    threads = 8
    training_only: ClassVar[set[str]] = {"architecture", "backbone", "weights", "training"}

    kind: str = "yolo"
    # resnet18: a YOLO head on the weights in `backbone`. Or any Ultralytics architecture, such as
    # yolo11n.yaml, or a YAML file of your own: these start from scratch.
    architecture: str = RESNET_YOLO
    backbone: str = "timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf"
    weights: str | None = None  # start from these instead: a .pt file, or a name like yolo11s.pt
    image_size: Side = 640  # photos are scaled to this long side
    lesion_pixels: Annotated[float, Field(ge=4)] = 28  # or until lesions are this wide
    training: YoloTraining = YoloTraining()
    inner_folds: InnerFolds = 1  # above 1: cross-fitted, at the cost of this many more trainings
    confidence_floor: ProperShare = 0.01  # detections are cached down to here
    nms_iou: ProperShare = 0.5
    by_type: bool = False  # true: a class for each of the cohort's `count_types`, unlike the papers

    @property
    def cross_fitting(self) -> CrossFitting:
        return CrossFitting(self.inner_folds, self.training.seed)

    @property
    def first_weights(self) -> FirstWeights:
        settings = self.model_dump(include={"architecture", "backbone", "weights"})
        settings["training"] = {"seed": self.training.seed}
        if self.weights is None and self.architecture == RESNET_YOLO:
            return FirstWeights(settings, local_encoder(self.backbone))
        return FirstWeights(settings, local_file(self.weights or self.architecture))

    @property
    def learns_types(self) -> bool:
        return self.by_type and self.train

    @property
    def lowest_confidence(self) -> float:
        return self.confidence_floor

    def zoom(self, lesion_size: float | None) -> float | None:
        """Return the factor that brings a cohort's lesions to the detector's size, if known."""
        return lesion_size and self.lesion_pixels / lesion_size

    def faults(self) -> Iterator[str]:
        if not self.train and self.weights is None:
            yield "`train: false` needs `weights`."
        if self.architecture != RESNET_YOLO and not self.architecture.endswith((".yaml", ".yml")):
            yield f"`architecture` is {RESNET_YOLO} or a YAML file, like yolo11n.yaml."
        if self.train and (self.training.tile or 0) > self.image_size:
            yield "`training.tile` is larger than `image_size`."

    def unread(self) -> dict[str, str]:
        idle = {}
        if self.architecture != RESNET_YOLO:
            idle["backbone"] = f"only the architecture `{RESNET_YOLO}` has a backbone"
        if self.weights:
            idle |= dict.fromkeys(["architecture", "backbone"], "`weights` take its place")
        if not self.train:
            names = ["cohorts", "training", "inner_folds", "by_type"]
            idle |= dict.fromkeys(names, "`train` is false")
        return idle


def local_file(name: str) -> Path | None:
    """Return the file that `weights` or `architecture` mean, or None for Ultralytics' own."""
    path = Path(name).expanduser()
    if re.fullmatch(r"(yolo|rtdetr)[\w-]*\.(pt|yaml)", name) and not path.exists():
        return None
    return path
