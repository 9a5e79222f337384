"""Gathers the labelled photos that a detector may learn from, and deals their inner folds."""

from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from acnegrade.boxes import Boxes
from acnegrade.cohorts.groups import grouped, linked_to
from acnegrade.cohorts.inner_folds import SEEN_BY_ALL, assign_folds
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.cohorts.training_labels import TrainingLabels, graded_together
from acnegrade.config.schema import UNGRADED
from acnegrade.detectors.examples import Example, Rated, Typed
from acnegrade.detectors.spec import DetectorJob
from acnegrade.errors import UserError, some
from acnegrade.files import seed_from
from acnegrade.progress import warn
from acnegrade.store.box_table import read_boxes
from acnegrade.store.tables import Label, read_labels, read_typed_counts


class Tables(NamedTuple):
    """One cohort's."""

    photos: Path
    labels: Path
    boxes: Path


class Gathered(NamedTuple):
    examples: list[Example]
    rated: list[Rated]
    inner_folds: dict[str, int]  # of each training photo of its own cohort, if it is cross-fitted
    typed: list[Typed]  # none, if they are too few to learn the types from


def gather(
    job: DetectorJob, cohorts: Mapping[str, Tables], splits: Path | None, duplicates: Path
) -> Gathered:
    """Its own cohort's training photos, and the other cohorts' photos of people who are not in its
    own. They are sorted by content, so that names decide nothing."""
    examples, rated, inner = list[Example](), list[Rated](), dict[str, int]()
    typed = list[Typed]()
    for cohort, tables in cohorts.items():
        photos, boxes = read_photos(tables.photos), read_boxes(tables.boxes)
        if cohort == job.cohort:
            assert splits is not None
            assert job.fold is not None
            shown = TrainingLabels.read(splits, tables.labels, job.fold)
            labels, boxed = shown.labels, shown.boxed(boxes)
            usable = inner = _inner_folds(job, shown, photos, boxed)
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
            typed += _typed(job, cohort, photo, drawn, labels[photo.photo], usable[photo.photo])
        if not job.detector.needs_boxes:
            for views in _views(photos, graded_together(tables.labels)):
                rated += _rated(cohort, views, labels, boxed, usable[views[0].photo])
    _check(job, list(cohorts), examples, rated)
    dealt = {photo: fold for photo, fold in inner.items() if fold != SEEN_BY_ALL}
    examples.sort(key=lambda example: example.photo.sha256)
    return Gathered(examples, rated, dealt, typed if _teach_types(job, typed) else [])


def _views(photos: list[Photo], together: Mapping[str, object]) -> list[list[Photo]]:
    return grouped(photos, lambda photo: together[photo.photo])


def _rated(
    cohort: str, views: list[Photo], labels: Mapping[str, Label], boxed: Container[str], fold: int
) -> Iterator[Rated]:
    """Boxes say more than a count, and a count more than a grade. Only the most is used."""
    counts = {photo: labels[photo.photo]["count"] for photo in views if photo.photo not in boxed}
    yield from (Rated(cohort, (p,), None, n, fold) for p, n in counts.items() if n is not None)
    grade = labels[views[0].photo]["grade"]
    if None in counts.values() and grade is not None:
        yield Rated(cohort, tuple(views), grade, None, fold)


def _typed(
    job: DetectorJob, cohort: str, photo: Photo, drawn: Boxes, label: Label, fold: int
) -> Iterator[Typed]:
    boxes, counts = drawn[drawn.are_of(job.types)], read_typed_counts(label)
    if label["count"] == 0 or len(boxes) == len(drawn) > 0:
        counts = {}
    if (counts := {name: counts[name] for name in job.types if name in counts}) or boxes:
        yield Typed(cohort, photo, boxes, counts, label["count"], fold)


def _teach_types(job: DetectorJob, typed: list[Typed]) -> bool:
    """Whether each of a cross-fitted detector's parts gets some of them."""
    folds = {
        example.inner_fold for example in typed if example.boxes or not job.detector.needs_boxes
    }
    if job.types and len(folds) < 2 and SEEN_BY_ALL not in folds:
        labels = "boxes" if job.detector.needs_boxes else "boxes or counts"
        warn(f"`{job.name}` learns no lesion types: too few training subjects have typed {labels}.")
        return False
    return True


def _check(
    job: DetectorJob, cohorts: list[str], examples: list[Example], rated: list[Rated]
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
    job: DetectorJob, shown: TrainingLabels, photos: list[Photo], boxed: set[str]
) -> dict[str, int]:
    """Groups with boxes are dealt first, so that few boxes are spread over all inner folds."""
    usable = (*job.detector.learns_from, UNGRADED)
    groups = {photo: row["group"] for photo, row in shown.rows.items() if row["split"] in usable}
    hashes = {photo.photo: photo.sha256 for photo in photos}
    count, seed = job.detector.cross_fitting

    def lot(group: list[str]) -> tuple[bool, int]:
        return boxed.isdisjoint(group), seed_from(seed, min(hashes[p] for p in group))

    return assign_folds(groups, groups, count, lot) or dict.fromkeys(groups, SEEN_BY_ALL)
