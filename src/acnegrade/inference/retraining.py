"""Training a fold's heads further on a site's photos, cross-fitted as in a study."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from acnegrade.cohorts.photos import Photo
from acnegrade.detectors.model import Example, TrainingSet, create_finder
from acnegrade.detectors.stages import to_ratings
from acnegrade.features.tokens import store_tokens
from acnegrade.features.window import Frame
from acnegrade.inference.bundle import DETECTOR_FOLDER, PROBE_FILE, Bundle, write_manifest
from acnegrade.inference.calibration import TemperatureScaling
from acnegrade.inference.frozen_fold import FrozenFold
from acnegrade.inference.grader import Grader
from acnegrade.inference.guards import ANSWER, GuardedPrediction
from acnegrade.inference.monitor import Signals
from acnegrade.inference.packing import copy_bundle
from acnegrade.inference.probe import drawn_probe, write_probes
from acnegrade.inference.site_labels import SiteLabels, SitePhoto
from acnegrade.runtime import Runtime
from acnegrade.store.cache import Cache

INNER_FOLDS = 4
SITE = "site"  # its name as a cohort


class Retrained(NamedTuple):
    """The new bundle, and what the head that did not see each photo makes of it."""

    grader: Grader
    answers: dict[SitePhoto, GuardedPrediction]
    signals: Iterator[Signals]  # in the order of the answers, and computed on use


class RecentPhoto(Photo):
    """A photo that is decoded once for all its views, since those are encoded in a row."""

    @lru_cache(4)  # noqa: B019
    def image(self) -> Image.Image:
        return super().image()


class HeldOutFold(FrozenFold):
    """A fold that answers with one of its heads, for photos whose faces have been found."""

    def __init__(
        self, bundle: Bundle, runtime: Runtime, inner_fold: int, frames: dict[Photo, Frame]
    ) -> None:
        super().__init__(bundle, bundle.folds()[0], runtime)
        self.inner_fold, self._frames = inner_fold, frames

    def frames(self, photos: Sequence[Photo], cache: Cache) -> dict[Photo, Frame]:
        return self._frames


def why_untrainable(bundle: Bundle) -> str:
    method, detector = bundle.config.method, bundle.config.detector
    if not (method.finetunes and detector and detector.finetunes):
        return f"its method is `{method.kind}`, and not that of `best`"
    return "it is an export. For that, ask for the bundle that it was made from" * bundle.exported


def retrain(
    grader: Grader,
    site: SiteLabels,
    answers: Mapping[SitePhoto, GuardedPrediction],
    hashes: Mapping[Path, str],
    inner_folds: Mapping[SitePhoto, int],
    scratch: Path,
) -> Retrained:
    """Write the grader's first fold into `scratch` as a bundle, with heads that trained on."""
    fold, cache, runtime = grader.folds[0], grader.cache or scratch / "cache", grader.runtime
    first = {entry: guarded.predictions[0] for entry, guarded in answers.items()}
    photos: dict[SitePhoto, Photo] = {
        e: RecentPhoto(str(e.path), str(e.path), hashes[e.path], *first[e].size or (0, 0))
        for e in sorted(answers, key=lambda entry: hashes[entry.path])
    }
    frames = {photos[e]: prediction.frame for e, prediction in first.items() if prediction.frame}
    drawn = {photo.photo: e.boxes for e, photo in photos.items() if e.boxes is not None}
    tokens = {}
    for frozen in fold.bundle.config.dense:
        tokens[frozen.name] = {SITE: (store := scratch / f"{frozen.name}.zarr")}
        # Further views pay where they bring grafts of the site's own lesions.
        grids, views = fold.grid_encoder(frozen), frozen.worsened_views
        views = views if any(drawn.values()) else min(views, 1)
        store_tokens(store, grids, list(photos.values()), frames, drawn, views, cache)
    training = replace(_training_set(site, photos, inner_folds), tokens=tokens)
    bundle = _write_fold(fold, training, scratch / "bundle")

    retrained = Grader(bundle, runtime, cached=False)
    held_out, parts = {}, []
    for inner in training.inner_folds:
        entries = [entry for entry in photos if inner_folds[entry] == inner]
        unseen, head = [photos[e] for e in entries], HeldOutFold(bundle, runtime, inner, frames)
        for entry, prediction in zip(entries, head.predict(unseen, cache), strict=True):
            prediction = replace(prediction, regions=first[entry].regions)
            held_out[entry] = retrained.guard([retrained.counted(prediction, head)])
        parts.append((head, unseen))
    signals = (head.observe(unseen, cache, drawn) for head, unseen in parts)
    return Retrained(retrained, held_out, signals)


def _training_set(
    site: SiteLabels, photos: Mapping[SitePhoto, Photo], inner_folds: Mapping[SitePhoto, int]
) -> TrainingSet:
    entries = {photo.photo: entry for entry, photo in photos.items()}
    examples = [
        Example(SITE, photo, entry.boxes.ranked(), inner_folds[entry])
        for entry, photo in photos.items()
        if entry.boxes is not None
    ]
    rated = to_ratings(
        SITE,
        list(photos.values()),
        {name: site.unit(entry) for name, entry in entries.items()},
        {name: vars(entry) for name, entry in entries.items()},
        {example.photo.photo for example in examples},
        {name: inner_folds[entry] for name, entry in entries.items()},
    )
    folds = sorted(set(inner_folds.values()))
    return TrainingSet(examples, folds, {}, {}, None, list(rated), {SITE: site.scale})


def _write_fold(fold: FrozenFold, training: TrainingSet, folder: Path) -> Bundle:
    config, number = fold.bundle.config, fold.number
    assert config.detector is not None
    assert config.method.fitted_file is not None
    # The old temperature made up for the old heads' errors.
    guards = replace(fold.guards, calibrations={ANSWER: TemperatureScaling(1)})
    original = Bundle.open(fold.bundle.folder)  # in its own precision, whatever this machine has
    copy_bundle(original, folder, [number], original.fingerprints, {number: guards})
    copy = Bundle.open(folder)
    files = copy.fold_files(number)
    finder = create_finder(config.detector, fold.runtime)
    finder.finetune(training, copy.fold_files(number, DETECTOR_FOLDER))
    fold.model.follow_detector(files[config.method.fitted_file], training.learnt != "grades")
    write_manifest(folder, copy.manifest)
    if PROBE_FILE in files:
        packed = FrozenFold(Bundle.open(folder), number, replace(fold.runtime, device="cpu"))
        write_probes(drawn_probe(), [packed], folder)
        write_manifest(folder, copy.manifest)
    return Bundle.open(folder)
