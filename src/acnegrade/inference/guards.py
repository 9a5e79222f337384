"""The guards: refusals of poor photos, and the calibration and flags of a model's predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageOps

from acnegrade.boxes import split_count, sum_by_type
from acnegrade.cohorts.photo_formats import cropped
from acnegrade.dtypes import Floats
from acnegrade.features.quality import SIDE, is_in_colour, measure
from acnegrade.features.regions import RegionMap
from acnegrade.features.window import Window
from acnegrade.inference.calibration import (
    Conformal,
    SiteCalibration,
    TemperatureScaling,
    break_ties,
    plausible_grades,
)
from acnegrade.inference.monitor import ShiftMonitor, Signals
from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.methods.prediction import Prediction
from acnegrade.schema import GuardSettings
from acnegrade.store.records import Record, read_record, write_record

if TYPE_CHECKING:
    import polars as pl

GUARDS_FILE = "guards.json"
MONITOR_FILE = "monitor.safetensors"
ANSWER, GLOBAL = "answer", "anchor"  # the calibrations' names in the file
MONITOR_FOLDS = 10

FEWEST_PIXELS = 224  # on the short side
FEWEST_AROUND_A_FACE = 160  # along the side of a face finder's square
LEAST_SHARPNESS = 0.15
LEAST_SHARPNESS_AUGMENTED = 0.11  # for a model that has trained on blurred views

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
# One with these keeps its grade, but is mostly deferred.
DOUBTS = {
    "close_up": "it is a close-up rather than a whole face",
    "cut_off": "the lower part of the face is cut off or hidden",
    "shift": "it is unlike the photos that the model learnt from",
    "little_skin": "the model's skin mask misses the face",
    "several_faces": "it shows more than one face",
    "beyond_site": "it looks worse than any photo that the model was recalibrated on",
    "missing_view": "one of the visit's views is missing or has no grade",
    "wide_set": "too many grades are plausible",
    "detector_at_cap": "the count stopped at the detector's limit",
    "no_regions": "the regions of its face cannot be told, so all its lesions count",
    "by_halves": "it is frontal, so it has the grade of its worse half",
    "mirrored": "it is taken for a mirror image",
}
TOLERATED = {"detector_at_cap", "no_regions", "by_halves", "mirrored"}  # these defer nothing
# What whoever took the photo can do about a flag. The first that a photo has is its main cause.
REMEDIES = {
    "too_small": "Use the camera's own file, and not a shrunk copy.",
    "blank": "Take it again, with nothing in front of the lens.",
    "too_dark": "Take it again in more light.",
    "too_bright": "Take it again out of the sun, or with no flash.",
    "text": "Use a photo of the face.",
    "no_skin": "Take it again in colour and in white light, with the face filling most of it.",
    "blurred": "Take it again with the camera held still, and focused on the skin.",
    "no_face": "Take it again with the whole face in view, and not as a close-up.",
    "small_face": "Take it again from nearer, or use the camera's own file.",
    "close_up": "Take it again from further away, with the forehead and the chin in view.",
    "cut_off": "Take it again with the jaw and the chin in view.",
    "several_faces": "Crop it to one face.",
    "little_skin": "Take it again in even, white light.",
    "shift": "Take it again upright, sharp and in even light, with no filter or make-up.",
}
FRAMINGS = ("close_up", "cut_off")
USUAL_SHARE = 0.2  # of the photos that a model learns from; such a framing is then no flag


@dataclass(frozen=True)
class GuardedPrediction:
    """The folds' joint answer for a photo or a visit, calibrated and flagged. For a photo that is
    unreadable or refused, it holds nothing but the cause."""

    problem: str = ""  # why the file could not be read
    flags: list[str] = field(default_factory=list)  # the refusals, or else the doubts
    probabilities: Floats = field(default_factory=lambda: np.empty(0))
    plausible: list[int] = field(default_factory=list)
    rank_among_severe: float = 0
    count: int | None = None
    typed_counts: dict[str, int] = field(default_factory=dict)  # they add up to the count
    score: float | None = None  # from a model that has one and cannot count
    gate: float | None = None
    shifted: list[str] = field(default_factory=list)  # the monitor's signals over their limits
    predictions: Sequence[Prediction] = ()  # each fold's
    # Both are calibrated and on the model's own scale, whatever a gate or a site made of them.
    model_probabilities: Floats | None = None
    global_probabilities: Floats | None = None

    @property
    def grade(self) -> int | None:
        return int(self.probabilities.argmax()) if len(self.probabilities) else None

    @property
    def median_fold(self) -> Prediction:
        """The prediction with the median number of boxes, whose boxes stand for the ensemble's."""
        by_boxes = sorted(self.predictions, key=lambda prediction: len(prediction.boxes or ()))
        return by_boxes[len(by_boxes) // 2]

    @property
    def regions(self) -> RegionMap | None:
        return self.predictions[0].regions if self.predictions else None

    @property
    def density(self) -> Floats | None:
        """The mean of the folds' density maps, if the model makes any."""
        maps = [fold.density for fold in self.predictions if fold.density is not None]
        return np.mean(maps, axis=0) if maps else None


@dataclass(frozen=True)
class FoldGuards:
    """One fold's calibrations and shift monitor, fitted on photos that it does not test."""

    photos: int  # that the answer was calibrated on
    calibrations: dict[str, TemperatureScaling]
    conformal: dict[str, Conformal]  # empty in version 1
    monitor: ShiftMonitor

    @classmethod
    def fit(
        cls,
        fold: Fold,
        features: Features,
        predictions: "pl.DataFrame",
        boxes_held_out: bool,
        settings: GuardSettings,
    ) -> "FoldGuards":
        """Fit on the `features` of the fold's labelled photos. `boxes_held_out` says whether the
        training photos' boxes came from a detector that had not seen them."""
        from acnegrade.evaluation.units import photo_means  # it needs Polars, and grading does not

        photos, validation = features.photos, fold.photos("validation")
        # The table has rows for training photos only where the model's outputs are out-of-fold.
        usable = photos if boxes_held_out else validation
        unseen = sorted(set(predictions["photo"]).intersection(usable))
        answers = {ANSWER: (unseen, photo_means(predictions, unseen, "probabilities"))}
        if head := features.stores.get("global_head"):
            held = features.of(photos if head.facts["cross_fitted"] else validation)
            answers[GLOBAL] = held.photos, held.mean_global_probabilities
        calibrations, conformal = {}, {}
        for name, (held_out, probabilities) in answers.items():
            grades = fold.grades(held_out)
            calibrations[name] = TemperatureScaling.fit(probabilities, grades)
            conformal[name] = Conformal.fit(probabilities, grades, settings.coverage)

        seen, inner = Signals.from_features(features), fold.inner(photos, MONITOR_FOLDS)
        # A detector's boxes on its own training photos are no guide to those on new ones.
        for values in seen.boxes.values():
            values[~np.isin(photos, usable)] = np.nan
        folds = np.array([inner.get(photo, 0) for photo in photos])
        monitor = ShiftMonitor.fit(seen, folds, settings.flagged_share)
        return cls(len(unseen), calibrations, conformal, monitor)

    def save(self, folder: Path) -> None:
        record = {
            "photos": self.photos,
            "calibrations": {
                name: asdict(calibration) for name, calibration in self.calibrations.items()
            },
            "conformal": {name: asdict(conformal) for name, conformal in self.conformal.items()},
            "trends": self.monitor.save(folder / MONITOR_FILE),
        }
        write_record(folder / GUARDS_FILE, "guards", record)

    @classmethod
    def load(cls, files: Mapping[str, Path]) -> "FoldGuards":
        record = read_record(files[GUARDS_FILE], "guards")
        return cls(
            record["photos"],
            {name: TemperatureScaling(**fields) for name, fields in record["calibrations"].items()},
            {name: Conformal(**fields) for name, fields in record["conformal"].items()},
            ShiftMonitor.load(files[MONITOR_FILE], record["trends"]),
        )


def apply_guards(
    predictions: Sequence[Prediction],
    guards: Sequence[FoldGuards],
    site: SiteCalibration | None,
    falls_back: bool,
) -> GuardedPrediction:
    """Join one photo's predictions, given a prediction and the guards for each fold.

    With `falls_back`, the global head answers where the monitor finds the lesions unusual."""

    def mean(name: str) -> float | None:
        values = [getattr(prediction, name) for prediction in predictions]
        return None if values[0] is None else float(np.mean(values))

    limits = site.limits if site else {}
    shifted = [
        name for name, value in median_excess(predictions).items() if value > limits.get(name, 1)
    ]
    probabilities, plausible, rank = _calibrate(ANSWER, predictions, guards)
    model_probabilities, global_probabilities, gate = probabilities, None, mean("gate")
    if predictions[0].global_probabilities is not None:
        fallback = _calibrate(GLOBAL, predictions, guards)
        global_probabilities = fallback[0]
        # Where the whole face is what is unusual, the global head is no safer than the lesions.
        # Version 1 of the guards turned to it all the same.
        if shifted and falls_back and not ("face" in shifted and guards[0].conformal):
            (probabilities, plausible, rank), gate = fallback, 0.0
    flags = sorted({flag for prediction in predictions for flag in prediction.flags})
    if site:
        flags += ["beyond_site"] if site.exceeds_ceiling(probabilities) else []
        probabilities = site.recalibrate(probabilities)
        plausible = plausible_grades(probabilities, site.threshold)
        if len(probabilities) != len(model_probabilities):
            rank = 0  # what is severe to the model need not be so on a scale of the site's own
    count = None if (mean_count := mean("count")) is None else round(mean_count)
    return GuardedPrediction(
        flags=[*flags, "shift"] if shifted else flags,
        probabilities=probabilities,
        plausible=plausible,
        rank_among_severe=rank,
        count=count,
        typed_counts=split_count(count, sum_by_type(fold.typed_counts for fold in predictions)),
        score=mean("score") if count is None else None,
        gate=gate,
        shifted=shifted,
        predictions=predictions,
        model_probabilities=model_probabilities,
        global_probabilities=global_probabilities,
    )


def _calibrate(
    branch: str, predictions: Sequence[Prediction], guards: Sequence[FoldGuards]
) -> tuple[Floats, list[int], float]:
    """Return the folds' mean probabilities, the grades that are plausible by their mean
    thresholds, and the mean rank among severe photos."""
    name = "probabilities" if branch == ANSWER else "global_probabilities"
    by_fold = [getattr(prediction, name) for prediction in predictions]
    pairs = list(zip(guards, by_fold, strict=True))
    scaled = np.mean([guard.calibrations[branch].scaled(raw) for guard, raw in pairs], axis=0)
    if not guards[0].conformal:
        threshold = np.mean([guard.calibrations[branch].threshold or 0 for guard in guards])
        return scaled, plausible_grades(scaled, float(threshold)), 0
    thresholds = np.mean([guard.conformal[branch].thresholds for guard in guards], axis=0)
    reached = plausible_grades(break_ties(np.mean(by_fold, axis=0)), thresholds)
    reached.append(int(scaled.argmax()))
    rank = np.mean([guard.conformal[branch].rank_among_severe(raw) for guard, raw in pairs])
    return scaled, list(range(min(reached), max(reached) + 1)), float(rank)


def median_excess(predictions: Sequence[Prediction]) -> dict[str, float]:
    """Return each signal's median over the folds that watch it."""
    names = dict.fromkeys(name for prediction in predictions for name in prediction.excess)
    return {n: float(np.median([p.excess[n] for p in predictions if n in p.excess])) for n in names}


def usual_framings(flags: Sequence[Sequence[str]], earlier: Sequence[str] = ()) -> list[str]:
    """List the framings that a model knows, once it has learnt from photos with these flags."""
    shares = {name: sum(name in own for own in flags) / max(len(flags), 1) for name in FRAMINGS}
    return [name for name in FRAMINGS if name in earlier or shares[name] >= USUAL_SHARE]


def photo_refusals(
    quality: Record, width: int, height: int, sharpness: float = LEAST_SHARPNESS
) -> list[str]:
    """Return the flags that refuse a photo, from the measures of its `quality`."""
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


def face_refusals(image: Image.Image, window: Window, sharpness: float) -> list[str]:
    """Return the flags that refuse the face in a window.

    Its sharpness is that of a small or a large middle, as a sharp background would hide blur.
    A face in colour has skin, whatever the colour of the light."""
    if min(image.size) >= FEWEST_PIXELS and window.width < FEWEST_AROUND_A_FACE:
        return ["small_face"]
    face = np.asarray(ImageOps.contain(cropped(image, window.within(*image.size)), (SIDE, SIDE)))
    middles = [face[tuple(slice(n // cut, n - n // cut) for n in face.shape[:2])] for cut in (4, 8)]
    refused = photo_refusals(measure(face, middles), *image.size, sharpness)
    return [name for name in refused if not (name == "no_skin" and is_in_colour(face))]
