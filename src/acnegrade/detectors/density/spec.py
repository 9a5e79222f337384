from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from acnegrade.detectors.spec import CrossFitting, Detector
from acnegrade.settings import InnerFolds, Name, OneOrMore, Seed, Settings


class DensitySettings(Settings):
    encoders: OneOrMore[Name] = ("dense",)  # their maps are averaged
    inner_folds: InnerFolds = 4  # a head for each; 1: one head, and no cross-fitting
    width: PositiveInt = 64
    finer: Annotated[int, Field(ge=1, le=8)] = 4  # cells of the map along a token's side
    epochs: PositiveInt = 10
    min_steps: PositiveInt = 600  # a small cohort gets more epochs
    batch: PositiveInt = 4
    learning_rate: PositiveFloat = 0.003
    weight_decay: NonNegativeFloat = 0.3
    count_weight: NonNegativeFloat = 1
    seed: Seed = 0
    memory_gb: NonNegativeFloat = 5  # of tokens held on a GPU; the rest are read from disk


class DensityDetector(Detector):
    version = 2
    maps = True
    finetunes = True
    needs_boxes = False
    learns_from = ("train", "validation")

    kind: str = "density"
    density: DensitySettings = DensitySettings()

    @property
    def cross_fitting(self) -> CrossFitting:
        return CrossFitting(self.density.inner_folds, self.density.seed)

    @property
    def token_encoders(self) -> tuple[str, ...]:
        return self.density.encoders

    @property
    def learns_types(self) -> bool:
        return True
