"""What a study knows of a cohort beyond that: all that comes from training on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from acnegrade.evaluation.box_doubts import boxes_to_check
from acnegrade.methods.spec import Method, Run
from acnegrade.pages.numbers import model_label
from acnegrade.report.results import CohortResults
from acnegrade.store.box_table import read_boxes
from acnegrade.store.records import Record, read_registration
from acnegrade.workflow.study import Study


@dataclass(frozen=True)
class StudyResults(CohortResults):
    study: Study

    @classmethod
    def from_study(cls, study: Study, name: str) -> "StudyResults":
        config, run = study.config, (model for model, _ in study.runs(name))
        return cls(
            folder=study.folder,
            name=name,
            cohorts=config.cohorts,
            scale=config.scale_of(name),
            models={model: study.models[model] for model in run if not study.models[model].ablates},
            coverage=config.bundles.coverage,
            study=study,
        )

    @property
    def has_curve(self) -> bool:
        return self.study.config.learning_curve.report and self.study.curved.cohort == self.name

    def guards(self, kind: str, **names: object) -> dict[str, Record]:
        return super().guards(kind, **names) if self.study.bundled(self.name) else {}

    @cached_property
    def registration(self) -> Record:
        return read_registration(self.path("registration"))

    @cached_property
    def masks(self) -> dict[str, pl.DataFrame]:
        names = (mask for cohort, mask in self.study.mask_runs() if cohort == self.name)
        return {name: self.frame("mask_quality", mask=name) for name in names}

    @cached_property
    def transfers(self) -> dict[str, Record]:
        targets = self.study.transfer_targets(self.name)
        return {t: self.record("transfer_statistics", "statistics", target=t) for t in targets}

    @cached_property
    def stressed(self) -> dict[str, Record]:
        return self.guards("stress_scores") if self.study.config.stress.report else {}

    def from_methods(self, part: str, ablations: bool = True) -> Iterator[Any]:
        by_kind: dict[type[Method], list[Run[Any]]] = {}
        for name, fold in self.study.runs(self.name):
            spec = self.study.models[name]
            if (spec.folder() / "report.py").exists() and (ablations or not spec.ablates):
                fitted = Path(self.study.fitted(type(spec), name, fold).get("fitted", ""))
                run = Run(name, model_label(name, self.statistics), spec, self.scale, fold, fitted)
                by_kind.setdefault(type(spec), []).append(run)
        for kind, runs in by_kind.items():
            if function := getattr(kind.module("report"), part, None):
                yield from function(runs)

    @cached_property
    def detectors(self) -> dict[str, dict[int, Record]]:
        """Return each detector's scores in each fold."""
        scores: dict[str, dict[int, Record]] = {}
        for _, name, fold in self.study.detector_runs(self.name):
            scores.setdefault(name, {})[fold] = self.record(
                "detector_scores", detector=name, fold=fold
            )
        return scores

    @cached_property
    def boxes_to_check(self) -> list[Record]:
        if not (maps := list(map(Path, self.study.held_out_maps(self.name)))):
            return []
        return boxes_to_check(read_boxes(self.path("rater_boxes")), self.path("photos"), maps)

    def is_map(self, detector: str) -> bool:
        return self.study.config.detectors[detector].maps

    def density_map(self, model: str) -> str | None:
        """The model's detector, if that makes a map."""
        detector = self.study.inputs[model].detector
        return detector if detector and self.is_map(detector) else None

    def counts(self, detector: str) -> bool:
        """Tell whether the detector has learnt to count lesions, in every fold."""
        return all(scores["learnt"] != "grades" for scores in self.detectors[detector].values())
