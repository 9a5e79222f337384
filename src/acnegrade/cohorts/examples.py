"""The annotated photos that a detector may learn from."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from acnegrade.boxes import Boxes, ranked
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.config.jobs import Lessons
from acnegrade.errors import UserError, some
from acnegrade.store.box_table import read_boxes
from acnegrade.store.tables import read_splits, read_table


class Example(NamedTuple):
    cohort: str
    photo: Photo
    boxes: Boxes


class Annotated(NamedTuple):
    """The tables of the cohorts in `Lessons.learns_from`, in that order."""

    photos: Sequence[Path]
    boxes: Sequence[Path]
    splits: Path | None  # of the cohort that the detector is for, if it is among them
    duplicates: Path


def examples_for(job: Lessons, tables: Annotated, splits: Sequence[str]) -> list[Example]:
    """Its own cohort's photos in these splits, and all of the others' that copy none of its own.

    They are sorted by content, so that names decide nothing.
    """
    sides = read_splits(tables.splits, job.fold) if tables.splits and job.fold is not None else {}
    barred = {
        (pair[f"{theirs}_cohort"], pair[theirs])
        for pair in read_table(tables.duplicates, "duplicates")
        for ours, theirs in [("first", "second"), ("second", "first")]
        if pair[f"{ours}_cohort"] == job.cohort
    }
    examples = []
    for cohort, photos, boxes in zip(job.learns_from, tables.photos, tables.boxes, strict=True):
        annotated = read_boxes(boxes).by_photo
        for photo in read_photos(photos):
            own = cohort == job.cohort
            usable = (
                sides.get(photo.photo) in splits if own else (cohort, photo.photo) not in barred
            )
            if usable and photo.photo in annotated:
                examples.append(Example(cohort, photo, ranked(annotated[photo.photo], 0)))
    if not any(len(example.boxes) for example in examples):
        fold = "" if job.fold is None else f" in fold {job.fold}"
        raise UserError(
            f"No training photo of {some(job.learns_from)}{fold} has a box to train a detector on."
        )
    return sorted(examples, key=lambda example: example.photo.sha256)
