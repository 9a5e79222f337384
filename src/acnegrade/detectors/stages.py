"""The stages that fetch, train and run any detector."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from acnegrade.boxes import Boxes
from acnegrade.cohorts.folds import SEEN_BY_ALL, assign_inner_folds
from acnegrade.cohorts.groups import group_by, linked_to
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.cohorts.training_labels import TrainingLabels, grading_units
from acnegrade.detectors.model import (
    Example,
    Finder,
    Found,
    Rating,
    Search,
    Tokens,
    TrainingSet,
    TypeLabel,
    create_finder,
)
from acnegrade.detectors.origin import Origin, read_inner_folds
from acnegrade.detectors.spec import DetectorJob, FetchJob
from acnegrade.dtypes import Float32Array
from acnegrade.errors import UserError, some
from acnegrade.features.window import Frame
from acnegrade.files import atomic_write, seed_from
from acnegrade.progress import warn
from acnegrade.runtime import Runtime
from acnegrade.schema import UNGRADED
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.cache import Cache
from acnegrade.store.tables import Label, read_boxes, read_labels, read_typed_counts, write_boxes


class Tables(NamedTuple):
    """The files that hold one cohort's photos and what is known of them."""

    photos: Path
    labels: Path
    boxes: Path


def fetch_detector(job: FetchJob, runtime: Runtime, out: Path) -> None:
    with atomic_write(out) as folder:
        folder.mkdir()
        create_finder(job.detector, runtime).fetch(folder).write(folder)


def train_detector(
    job: DetectorJob,
    runtime: Runtime,
    photos: Sequence[Path],
    labels: Sequence[Path],
    boxes: Sequence[Path],
    duplicates: Path,
    out: Path,
    splits: Path | None = None,
    weights: Path | None = None,
    tokens: Sequence[Path] = (),
) -> None:
    """Train on each training cohort's tables, and on its tokens, which come encoder by encoder."""
    names, stores = job.detector.training_cohorts(job.cohort), iter(tokens)
    cohorts = dict(zip(names, map(Tables, photos, labels, boxes), strict=True))
    grids = {encoder: {n: next(stores) for n in names} for encoder in job.detector.token_encoders}
    training, inner = gather_training_set(job, cohorts, splits, duplicates)
    training = replace(training, tokens=grids, first_weights=weights)
    with atomic_write(out) as folder:
        folder.mkdir()
        origin = create_finder(job.detector, runtime).fit(training, folder)
        origin.write(folder, photos=len(training.photos), inner_folds=inner)


def detect_lesions(
    job: DetectorJob,
    runtime: Runtime,
    photos: Path,
    detector: Path,
    out: Path,
    tokens: Sequence[Path] = (),
    maps: Path | None = None,
) -> None:
    """A photo that a cross-fitted detector could learn from is searched with the weights that did
    not. So what comes downstream trains on boxes that are as poor as those of new photos."""
    chosen, inner = runtime.shard_items(read_photos(photos)), read_inner_folds(detector)
    folds = {photo.photo: inner.get(photo.photo, SEEN_BY_ALL) for photo in chosen}
    files = {file.relative_to(detector).as_posix(): file for file in detector.rglob("*")}
    stores = [Arrays(path, "tokens") for path in tokens]
    grids = dict(zip(job.detector.token_encoders, map(_stored_tokens, stores), strict=True))
    frames = _stored_frames(stores[0], chosen) if stores else {}
    cache: Cache = {} if tokens else runtime.cache  # with stored tokens, little is left to compute

    finders = {fold: create_finder(job.detector, runtime) for fold in sorted(set(folds.values()))}

    def search(fold: int, finder: Finder[Any]) -> Iterator[Found]:
        members = [photo for photo in chosen if folds[photo.photo] == fold]
        finder.load(files, Origin.read(detector).identity, fold)
        lesion_size = job.lesion_sizes[job.cohort]
        return iter(finder.find(Search(members, lesion_size, grids, cache, frames)))

    searches = {fold: search(fold, finder) for fold, finder in finders.items()}
    found = {photo: next(searches[fold]) for photo, fold in folds.items()}
    if maps:
        beside = zip(found, _worsened_columns(stores, list(found)), strict=True)
        rows = (found[photo].density_row(folds[photo]) | columns for photo, columns in beside)
        write_arrays(maps, "density", list(found), rows)
    boxes = {photo: detection.boxes for photo, detection in found.items()}
    any_finder, cap = next(iter(finders.values())), job.detector.max_boxes
    write_boxes(out, {job.name: boxes}, job.name, cap, any_finder.learnt, any_finder.types)


def gather_training_set(
    job: DetectorJob, cohorts: Mapping[str, Tables], splits: Path | None, duplicates: Path
) -> tuple[TrainingSet, dict[str, int]]:
    """Gather its own cohort's training photos, and the other cohorts' photos of people who are not
    in its own. They are sorted by content, so that names decide nothing. Also return the inner
    fold of each of its own photos, if it is cross-fitted."""
    examples, rated, inner = list[Example](), list[Rating](), dict[str, int]()
    typed = list[TypeLabel]()
    for cohort, tables in cohorts.items():
        photos, boxes = read_photos(tables.photos), read_boxes(tables.boxes)
        if cohort == job.cohort:
            assert splits is not None
            assert job.fold is not None
            allowed = TrainingLabels.read(splits, tables.labels, job.fold)
            labels, boxed = allowed.labels, allowed.boxed(boxes)
            usable = inner = _inner_folds(job, allowed, photos, boxed)
        else:
            labels, boxed = read_labels(tables.labels, ungraded=True), set(boxes)
            shared = linked_to(cohort, labels, duplicates, {job.cohort: None})
            usable = dict.fromkeys(labels.keys() - shared, SEEN_BY_ALL)
        photos = sorted((p for p in photos if p.photo in usable), key=lambda p: p.sha256)
        examples += [
            Example(cohort, p, boxes[p.photo].ranked(), usable[p.photo])
            for p in photos
            if p.photo in boxed
        ]
        for photo in photos if job.types else ():
            drawn = boxes[photo.photo].ranked() if photo.photo in boxed else Boxes.of()
            typed += _type_labels(
                job, cohort, photo, drawn, labels[photo.photo], usable[photo.photo]
            )
        if not job.detector.needs_boxes:
            units = grading_units(tables.labels)
            rated += to_ratings(cohort, photos, units, labels, boxed, usable)
    _require_labels(job, list(cohorts), examples, rated)
    dealt = {photo: fold for photo, fold in inner.items() if fold != SEEN_BY_ALL}
    examples.sort(key=lambda example: example.photo.sha256)
    folds = sorted(set(dealt.values()))
    training = TrainingSet(examples, folds, job.lesion_sizes, {}, None, rated, job.scales)
    if _can_learn_types(job, typed):
        training = replace(training, types=job.types, typed=typed)
    return training, dealt


def to_ratings(
    cohort: str,
    photos: list[Photo],
    units: Mapping[str, object],
    labels: Mapping[str, Mapping[str, Any]],
    boxed: Container[str],
    folds: Mapping[str, int],
) -> Iterator[Rating]:
    """Boxes say more than a count, and a count more than a grade. Only the most is used."""
    for views in group_by(photos, lambda photo: units[photo.photo]):
        grade, fold = labels[views[0].photo]["grade"], folds[views[0].photo]
        counts = {p: labels[p.photo]["count"] for p in views if p.photo not in boxed}
        yield from (Rating(cohort, (p,), None, n, fold) for p, n in counts.items() if n is not None)
        if None in counts.values() and grade is not None:
            yield Rating(cohort, tuple(views), grade, None, fold)


def _type_labels(
    job: DetectorJob, cohort: str, photo: Photo, drawn: Boxes, label: Label, fold: int
) -> Iterator[TypeLabel]:
    boxes, counts = drawn[drawn.have_type(job.types)], read_typed_counts(label)
    if label["count"] == 0 or len(boxes) == len(drawn) > 0:
        counts = {}
    if (counts := {name: counts[name] for name in job.types if name in counts}) or boxes:
        yield TypeLabel(cohort, photo, boxes, counts, label["count"], fold)


def _can_learn_types(job: DetectorJob, typed: list[TypeLabel]) -> bool:
    """Tell whether each part of a cross-fitted detector gets typed labels, and warn if not."""
    folds = {
        example.inner_fold for example in typed if example.boxes or not job.detector.needs_boxes
    }
    if job.types and len(folds) < 2 and SEEN_BY_ALL not in folds:
        labels = "boxes" if job.detector.needs_boxes else "boxes or counts"
        warn(f"`{job.name}` learns no lesion types: too few training subjects have typed {labels}.")
        return False
    return True


def _require_labels(
    job: DetectorJob, cohorts: list[str], examples: list[Example], rated: list[Rating]
) -> None:
    telling = {e.inner_fold for e in examples if e.boxes} | {unit.inner_fold for unit in rated}
    if not telling:
        fold = "" if job.fold is None else f" in fold {job.fold}"
        raise UserError(
            f"No training photo of {some(cohorts)}{fold} has a box to train a detector on."
        )
    if len(telling) == 1 and SEEN_BY_ALL not in telling:
        raise UserError(
            f"To be cross-fitted, a detector needs {'labels' if rated else 'lesions boxed'} on two "
            f"or more subjects that fold {job.fold} of `{job.cohort}` trains on."
        )


def _inner_folds(
    job: DetectorJob, allowed: TrainingLabels, photos: list[Photo], boxed: set[str]
) -> dict[str, int]:
    """Groups with boxes are dealt first, so that few boxes are spread over all inner folds."""
    usable = (*job.detector.learns_from, UNGRADED)
    groups = {photo: row["group"] for photo, row in allowed.rows.items() if row["split"] in usable}
    hashes = {photo.photo: photo.sha256 for photo in photos}
    count, seed = job.detector.cross_fitting

    def order(group: list[str]) -> tuple[bool, int]:
        return boxed.isdisjoint(group), seed_from(seed, min(hashes[p] for p in group))

    return assign_inner_folds(groups, groups, count, order) or dict.fromkeys(groups, SEEN_BY_ALL)


def _stored_frames(store: Arrays, photos: Sequence[Photo]) -> dict[Photo, Frame]:
    if "frame" not in store:
        return {}
    rows = store.many("frame", [photo.photo for photo in photos])
    return dict(zip(photos, map(Frame.from_array, rows), strict=True))


def _worsened_columns(stores: Sequence[Arrays], photos: list[str]) -> list[dict[str, Float32Array]]:
    """Return each photo's embeddings in its worsened views, for the shift monitor."""
    if not stores or "worsened_means" not in stores[0]:
        return [{} for _ in photos]
    means = np.concatenate([store.many("worsened_means", photos) for store in stores], axis=-1)
    return [{"worsened_embeddings": embeddings} for embeddings in means]


def _stored_tokens(store: Arrays) -> Tokens:
    return Tokens(
        store.facts["recipe"], lambda photos: (store.one("tokens", p.photo) for p in photos)
    )
