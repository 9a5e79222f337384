"""A model with all that shaped it, for the methods text, the model card and its bundle."""

from pathlib import Path

from acnegrade.detectors.spec import AnyDetector
from acnegrade.jobs import taken_from
from acnegrade.methods.spec import AnyMethod
from acnegrade.scale import Scale
from acnegrade.schema import Encoder, GuardSettings, Mask
from acnegrade.settings import Settings
from acnegrade.workflow.config import Config


class Described(Settings):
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

    @classmethod
    def from_config(cls, name: str, config: Config) -> "Described":
        method = config.models[name]
        cohort, faces = config.cohorts[method.cohort], method.inputs().faces
        return cls(
            name=name,
            method=method,
            detector=config.detector_of(method),
            encoders={encoder: config.encoders[encoder] for encoder in config.encoders_of(method)},
            mask=config.masks[faces.mask] if faces else None,
            scale=config.scale_of(method.cohort),
            layout=cohort.layout,
            source=cohort.source,
            note=cohort.note,
            synthetic=cohort.synthetic,
            lesion_size=cohort.lesion_size,
            views=config.augmentation.views,
            guards=taken_from(config.bundles, GuardSettings),
            types=config.types_of(config.detector_of(method), method.cohort),
        )


class BundleJob(Settings):
    described: Described
    folds: dict[int, dict[str, Path]]  # each one's files
    encoders: dict[str, Path]
    stores: dict[str, tuple[str, Path]]  # see `Study.auto_stores`
    include_encoders: bool
