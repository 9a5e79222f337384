"""The flags that a photo can get, and one fold's calibrations and shift monitor."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageOps

from acnegrade.cohorts.photo_formats import cropped
from acnegrade.features.quality import SIDE, is_in_colour, measure, measure_sharpness
from acnegrade.features.window import Window
from acnegrade.inference.calibration import Calibration, Conformal
from acnegrade.inference.monitor import Monitor, Observed
from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.schema import GuardSettings
from acnegrade.store.records import Record, read_record, write_record

if TYPE_CHECKING:
    import polars as pl


# MERGED guards.flags: The flags that a photo can get, and the limits of those that refuse it.

FEWEST_PIXELS = 224  # on the short side
FEWEST_AROUND_A_FACE = 160  # along the side of a face finder's square
LEAST_SHARPNESS = 0.15
LEAST_IF_WORSENED = 0.11  # for a model that has trained on blurred views

# A photo with one of these gets no grade. Each has its reason, in words.
REFUSALS = {
    "too_small": f"it has fewer than {FEWEST_PIXELS} pixels on its short side",
    "blank": "it is blank",
    "too_dark": "it is too dark",
    "too_bright": "it is overexposed",
    "text": "it looks like a page of text",
    "no_skin": "it shows too little skin, or is not in colour",
    "blurred": "it is blurred",
    "no_face": "no face was found in it",
    "small_face": "the face in it has too few pixels",
}
DOUBTS = {
    "shift": "it is unlike the photos that the model learnt from",
    "little_skin": "the model's skin mask misses the face",
    "several_faces": "it shows more than one face",
    "beyond_site": "it looks worse than any photo that the model was recalibrated on",
    "missing_view": "one of the visit's views is missing or has no grade",
    "wide_set": "too many grades are plausible",
    "detector_at_cap": "the count stopped at the detector's limit",
}


def refusals(
    quality: Record, width: int, height: int, sharpness: float = LEAST_SHARPNESS
) -> list[str]:
    found = {
        "too_small": min(width, height) < FEWEST_PIXELS,
        "too_dark": quality["brightest"] < 24,  # the darkest skin, alone in the frame, reaches 40
        "too_bright": quality["burnt"] > 0.6 and quality["letters"] <= 0.02,
        "blank": quality["contrast"] < 0.04,
        "text": quality["letters"] > 0.02,
        "no_skin": quality["skin"] < 0.05,
        "blurred": quality["sharpness"] < sharpness,
    }
    return [name for name in REFUSALS if found.get(name)]


def refusals_of_face(image: Image.Image, window: Window, sharpness: float) -> list[str]:
    """Its sharpness is that of a small or a large middle, as a sharp background would hide blur.
    A face in colour has skin, whatever the colour of the light."""
    if min(image.size) >= FEWEST_PIXELS and window.width < FEWEST_AROUND_A_FACE:
        return ["small_face"]
    face = np.asarray(ImageOps.contain(cropped(image, window.within(*image.size)), (SIDE, SIDE)))
    middles = (face[tuple(slice(n // cut, n - n // cut) for n in face.shape[:2])] for cut in (4, 8))
    quality = measure(face) | {"sharpness": min(map(measure_sharpness, middles))}
    refused = refusals(quality, *image.size, sharpness)
    return [name for name in refused if not (name == "no_skin" and is_in_colour(face))]


# MERGED guards.fold_guards: One fold's calibrations and shift monitor, which are fitted on photos that it does not test.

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
