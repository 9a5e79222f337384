"""The annotated photos that a detector may learn from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from acnegrade.boxes import Boxes, ranked
from acnegrade.cohorts.groups import groups_of, links_of
from acnegrade.cohorts.inner_folds import deal
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.config.jobs import Lessons
from acnegrade.errors import UserError, some
from acnegrade.files import seed_from
from acnegrade.store.box_table import read_boxes
from acnegrade.store.records import Record
from acnegrade.store.tables import read_labels, read_splits, read_table


class Example(NamedTuple):
    cohort: str
    photo: Photo
    boxes: Boxes


class Annotated(NamedTuple):
    """The tables of the cohorts in `Lessons.learns_from`, in that order."""

    photos: Sequence[Path]
    labels: Sequence[Path]
    boxes: Sequence[Path]
    splits: Path | None  # of the cohort that the detector is for, if it is among them
    duplicates: Path


def examples_for(job: Lessons, tables: Annotated, splits: Sequence[str]) -> list[Example]:
    """Its own cohort's photos in these splits, and the others' of people who are not in its own.

    They are sorted by content, so that names decide nothing.
    """
    pairs = read_table(tables.duplicates, "duplicates")
    examples = []
    for number, cohort in enumerate(job.learns_from):
        if cohort == job.cohort:
            assert tables.splits is not None
            assert job.fold is not None
            usable = {
                p for p, split in read_splits(tables.splits, job.fold).items() if split in splits
            }
        else:
            usable = _strangers(cohort, read_labels(tables.labels[number]), job.cohort, pairs)
        annotated = read_boxes(tables.boxes[number]).by_photo
        examples += [
            Example(cohort, photo, ranked(annotated[photo.photo], 0))
            for photo in read_photos(tables.photos[number])
            if photo.photo in usable and photo.photo in annotated
        ]
    if not any(len(example.boxes) for example in examples):
        fold = "" if job.fold is None else f" in fold {job.fold}"
        raise UserError(
            f"No training photo of {some(job.learns_from)}{fold} has a box to train a detector on."
        )
    return sorted(examples, key=lambda example: example.photo.sha256)


def inner_folds(
    job: Lessons,
    tables: Annotated,
    splits: Sequence[str],
    examples: Sequence[Example],
    count: int,
    seed: int,
) -> dict[str, int]:
    """The inner fold of each of its own cohort's photos that a detector may learn from. Groups
    with boxes are dealt first, so that few boxes are spread over all folds."""
    if tables.splits is None:
        return {}
    groups = {
        row["photo"]: row["group"]
        for row in read_table(tables.splits, "splits")
        if row["fold"] == job.fold and row["split"] in splits
    }
    photos = read_photos(tables.photos[job.learns_from.index(job.cohort)])
    hashes = {photo.photo: photo.sha256 for photo in photos}
    annotated = {example.photo.photo for example in examples if example.cohort == job.cohort}

    def lot(group: list[str]) -> tuple[bool, int]:
        return annotated.isdisjoint(group), seed_from(seed, min(map(hashes.__getitem__, group)))

    inner = deal(groups, groups, count, lot)
    taught = {
        inner.get(e.photo.photo) if e.cohort == job.cohort else None
        for e in examples
        if len(e.boxes)
    }
    if len(taught) == 1 and None not in taught:
        raise UserError(
            f"To be cross-fitted, a detector needs lesions boxed on two or more subjects that fold "
            f"{job.fold} of `{job.cohort}` trains on."
        )
    return inner


def _strangers(
    cohort: str, labels: Mapping[str, Record], other: str, pairs: Sequence[Record]
) -> set[str]:
    """A cohort's photos whose group has no duplicate in the other cohort."""
    shared = {
        pair[ours]
        for pair in pairs
        for ours, theirs in [("first", "second"), ("second", "first")]
        if (pair[f"{ours}_cohort"], pair[f"{theirs}_cohort"]) == (cohort, other)
    }
    groups = groups_of(labels, links_of(cohort, labels, pairs))
    return {photo for group in groups if shared.isdisjoint(group) for photo in group}
