"""A model with all that shaped it, for its bundle, its card and the methods text.

The Snakefile imports this, so it may load nothing heavy.
"""

from pathlib import Path

from acnegrade.detectors.spec import AnyDetector
from acnegrade.methods.spec import AnyMethod
from acnegrade.scale import Scale
from acnegrade.schema import Encoder, GuardSettings, Mask
from acnegrade.settings import Settings

OTHER_PHOTOS = "photos of "  # among a fold's files, before another cohort that taught its detector


class ModelDescription(Settings):
    name: str
    method: AnyMethod
    detector: AnyDetector | None
    encoders: dict[str, Encoder]
    mask: Mask | None
    scale: Scale
    layout: str
    source: str | None
    note: str | None
    synthetic: bool
    lesion_size: float | None
    views: int
    guards: GuardSettings
    types: tuple[str, ...] = ()  # of lesion


class BundleJob(Settings):
    model: ModelDescription
    folds: dict[int, dict[str, Path]]  # each one's files
    encoders: dict[str, Path]
    stores: dict[
        str, tuple[str, Path]
    ]  # by encoder: the kind and path of a store that tells its precision
    include_encoders: bool
