"""The whole config, with each model and detector as the settings of its own kind."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from acnegrade import schema
from acnegrade.detectors.spec import AnyDetector, Detector
from acnegrade.inference.description import ModelDescription
from acnegrade.methods.spec import AnyMethod, Method
from acnegrade.scale import Scale
from acnegrade.settings import AnyCase, Location, Name, OneOrMore, Settings


class Config(Settings):
    study: Name
    results: Location
    cache: Location
    data: Location
    splits: Location
    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], AnyCase]
    usual_run: schema.UsualRun
    run: OneOrMore[Name]
    models: dict[Name, AnyMethod]
    cohorts: dict[Name, schema.Cohort]
    encoders: dict[Name, schema.Encoder]
    detectors: dict[Name, AnyDetector]
    masks: dict[Name, schema.Mask]
    scales: dict[Name, Scale]
    augmentation: schema.Augmentation
    audit: schema.Audit
    registration: schema.Registration
    statistics: schema.Statistics
    ablate: tuple[Name, ...]
    shards: Annotated[int, Field(ge=1, le=1000)]
    bundles: schema.Bundles
    stress: schema.Stress
    learning_curve: schema.LearningCurve
    grading: schema.Grading

    @property
    def running(self) -> dict[str, Method]:
        return {name: self.models[name] for name in self.run if name in self.models}

    def cohort_scale(self, cohort: str) -> Scale:
        return self.scales[self.cohorts[cohort].scale]

    def model_detector(self, model: Method) -> Detector | None:
        return self.detectors.get(model.inputs().detector or "")

    def model_encoders(self, model: Method) -> list[str]:
        inputs, detector = model.inputs(), self.model_detector(model)
        own = [part.encoder for part in (inputs.faces, inputs.patches) if part]
        dense = detector.token_encoders if detector else ()
        return [*own, *dense, *filter(None, self.face_finders(dense))]

    def face_finders(self, encoders: Iterable[str]) -> set[str | None]:
        return {self.encoders[name].face_finder for name in encoders if name in self.encoders}

    def detector_types(self, detector: Detector | None, cohort: str) -> tuple[str, ...]:
        """Return the lesion types that a detector is to learn for a cohort."""
        return tuple(self.cohorts[cohort].count_types) if detector and detector.learns_types else ()

    def learns_boxes(self, model: Method) -> bool:
        """Tell whether the model's detector gets any boxes to learn from."""
        detector = self.model_detector(model)
        cohorts = (
            (self.cohorts[n] for n in detector.training_cohorts(model.cohort)) if detector else ()
        )
        return any(entry.box_raters and entry.learn_from.boxes != 0 for entry in cohorts)

    def helper_cohorts(self, cohort: str) -> tuple[str, ...]:
        """Return the other cohorts that the detectors of a cohort's models learn from."""
        detectors = (self.model_detector(m) for m in self.running.values() if m.cohort == cohort)
        names = {
            name for detector in detectors if detector for name in detector.training_cohorts(cohort)
        }
        return tuple(sorted(names - {cohort}))

    def describe(self, name: str) -> ModelDescription:
        """Gather all the settings that shape a model."""
        method = self.models[name]
        cohort, faces = self.cohorts[method.cohort], method.inputs().faces
        return ModelDescription(
            name=name,
            method=method,
            detector=self.model_detector(method),
            encoders={encoder: self.encoders[encoder] for encoder in self.model_encoders(method)},
            mask=self.masks[faces.mask] if faces else None,
            scale=self.cohort_scale(method.cohort),
            layout=cohort.layout,
            source=cohort.source,
            note=cohort.note,
            synthetic=cohort.synthetic,
            lesion_size=cohort.lesion_size,
            views=self.augmentation.views,
            guards=schema.GuardSettings.from_settings(self.bundles),
            types=self.detector_types(self.model_detector(method), method.cohort),
        )
