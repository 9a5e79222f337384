"""The settings of the training loop, with the published values as their defaults."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from acnegrade.config.fields import Precision, Settings

EVALUATION_BATCH = 32


class LoopSettings(Settings):
    learning_rate: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 0.01
    batch: PositiveInt = 8
    epochs: PositiveInt = 40
    warmup_epochs: NonNegativeInt = 5
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.25
    precision: Precision = "fp32"  # bf16: mixed precision
