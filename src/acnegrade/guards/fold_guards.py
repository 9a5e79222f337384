"""One fold's calibrations and shift monitor, which are fitted on photos that it does not test."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from acnegrade.config.schema import GuardSettings
from acnegrade.guards.calibration import Calibration
from acnegrade.guards.conformal import Conformal
from acnegrade.guards.monitor import Monitor, Observed
from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.store.records import read_record, write_record

if TYPE_CHECKING:
    import polars as pl

GUARDS_FILE = "guards.json"
CLOUDS_FILE = "monitor.safetensors"
ANSWER, GLOBAL = "answer", "anchor"  # the calibrations' names in the file
CLOUD_FOLDS = 10


@dataclass(frozen=True)
class FoldGuards:
    photos: int  # that the answer was calibrated on
    calibrations: dict[str, Calibration]
    conformal: dict[str, Conformal]  # empty in version 1
    monitor: Monitor

    @classmethod
    def fit(
        cls,
        fold: Fold,
        features: Features,
        predictions: "pl.DataFrame",
        boxes_held_out: bool,
        settings: GuardSettings,
    ) -> "FoldGuards":
        """`features` are those of the fold's labelled photos. `boxes_held_out` says whether the
        training photos' boxes came from a detector that had not seen them."""
        from acnegrade.evaluation.units import means  # it needs Polars, and grading does not

        photos, validation = features.photos, fold.photos("validation")
        # The table has rows for training photos only where the model's outputs are out-of-fold.
        usable = photos if boxes_held_out else validation
        unseen = sorted(set(predictions["photo"]).intersection(usable))
        answers = {ANSWER: (unseen, means(predictions, unseen, "probabilities"))}
        if head := features.stores.get("global_head"):
            held = features.of(photos if head.facts["cross_fitted"] else validation)
            answers[GLOBAL] = held.photos, held.mean_global_probabilities
        calibrations, conformal = {}, {}
        for name, (its_photos, probabilities) in answers.items():
            grades = fold.grades(its_photos)
            calibrations[name] = Calibration.fit(probabilities, grades)
            conformal[name] = Conformal.fit(probabilities, grades, settings.coverage)

        seen, inner = Observed.from_features(features), fold.inner(photos, CLOUD_FOLDS)
        # A detector's boxes on its own training photos are no guide to those on new ones.
        for values in seen.of_boxes.values():
            values[~np.isin(photos, usable)] = np.nan
        folds = np.array([inner.get(photo, 0) for photo in photos])
        monitor = Monitor.fit(seen, folds, settings.flagged_share)
        return cls(len(unseen), calibrations, conformal, monitor)

    def save(self, folder: Path) -> None:
        record = {
            "photos": self.photos,
            "calibrations": {
                name: asdict(calibration) for name, calibration in self.calibrations.items()
            },
            "conformal": {name: asdict(conformal) for name, conformal in self.conformal.items()},
            "trends": self.monitor.save(folder / CLOUDS_FILE),
        }
        write_record(folder / GUARDS_FILE, "guards", record)

    @classmethod
    def load(cls, files: Mapping[str, Path]) -> "FoldGuards":
        record = read_record(files[GUARDS_FILE], "guards")
        return cls(
            record["photos"],
            {name: Calibration(**fields) for name, fields in record["calibrations"].items()},
            {name: Conformal(**fields) for name, fields in record.get("conformal", {}).items()},
            Monitor.load(files[CLOUDS_FILE], record["trends"]),
        )
