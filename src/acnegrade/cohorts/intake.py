"""A cohort's own files become the labels, splits and rater's boxes tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from acnegrade.cohorts.acne04_layout import read_acne04_listings
from acnegrade.cohorts.csv_layout import ignored_columns, read_csv_listings
from acnegrade.cohorts.listing import Listing
from acnegrade.cohorts.names import PhotoNames, plain
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.cohorts.splits import complete_splits
from acnegrade.cohorts.voc import read_voc_folder
from acnegrade.config.jobs import LabelsJob
from acnegrade.config.schema import RATER
from acnegrade.errors import UserError, raise_all, some
from acnegrade.store.box_table import write_boxes
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import write_table

SPLITS = ("train", "validation", "test")


def read_cohort(
    job: LabelsJob, photos_table: Path, labels: Path, splits: Path, boxes: Path, intake: Path
) -> None:
    photos = {photo.photo: photo for photo in read_photos(photos_table)}
    if job.layout == "acne04":
        listings = read_acne04_listings(job.table, job.folds, job.scale)
    else:
        listings = read_csv_listings(job.table, job.scale, job.first_grade)
    listed, absent = _match(listings, photos, job)
    lesions = _counted(read_voc_folder(job.boxes, photos, listed), job) if job.boxes else {}
    folds = {fold: _split(fold, listed, photos, job) for fold in job.folds}

    write_table(labels, "labels", (_label(*pair, lesions) for pair in listed.items()))
    write_table(
        splits,
        "splits",
        (
            {"photo": photo, "fold": fold, "split": split}
            for fold, assigned in folds.items()
            for photo, split in assigned.items()
        ),
    )
    write_boxes(boxes, RATER, lesions)
    write_record(
        intake,
        "intake",
        {
            "listed": len(listings),
            "absent": absent,
            "unlisted": sorted(photos.keys() - listed.keys()),
            "ignored_columns": ignored_columns(job.table) if job.layout == "csv" else [],
            "with_boxes": len(lesions),
            "lesions": sum(map(len, lesions.values())),
            "folds": [
                {"fold": fold, **{split: list(assigned.values()).count(split) for split in SPLITS}}
                for fold, assigned in folds.items()
            ],
        },
    )


def _match(
    listings: Sequence[Listing], photos: Mapping[str, Photo], job: LabelsJob
) -> tuple[dict[str, Listing], list[str]]:
    """Each listed photo's listing, and the names that match no photo."""
    names = PhotoNames(photos)
    listed: dict[str, Listing] = {}
    absent, problems = [], []
    for listing in listings:
        photo = names.find(listing.name, listing.where)
        if photo is None:
            absent.append(listing.name)
        elif listed.setdefault(photo, listing) is not listing:
            problems.append(f"{listing.where}: {photo} is already listed at {listed[photo].where}.")
    if not listed:
        problems.append(f"{job.table}: none of its photos is in the folder: {some(absent)}.")
    elif absent and not job.allow_missing_photos:
        problems.append(
            f"{job.table}: {len(absent)} of its photos are absent: {some(absent)}. Add them, or "
            "set the cohort's `allow_missing_photos: true` to go on without them."
        )
    raise_all(problems)
    return dict(sorted(listed.items())), absent


def _counted(boxes: dict[str, list[Record]], job: LabelsJob) -> dict[str, list[Record]]:
    """Only the boxes whose type counts as a lesion."""
    if job.lesion_types is None:
        return boxes
    wanted = {plain(name) for name in job.lesion_types}
    present = {plain(box["lesion_type"]) for found in boxes.values() for box in found}
    if unknown := sorted(wanted - present):
        raise UserError(
            f"{job.boxes}: no box has the type {some(unknown)}, which `lesion_types` lists. "
            f"The types there are {some(sorted(present), most=20)}."
        )
    return {
        photo: [box for box in found if plain(box["lesion_type"]) in wanted]
        for photo, found in boxes.items()
    }


def _split(
    fold: int, listed: Mapping[str, Listing], photos: Mapping[str, Photo], job: LabelsJob
) -> dict[str, str]:
    given = {
        photo: listing.splits.get(fold)
        for photo, listing in listed.items()
        if fold in listing.splits or not listing.splits
    }
    units = _units(listed, photos, job)
    splits = complete_splits(given, units, job.validation_share, job.test_share, job.split_seed)
    if empty := [split for split in SPLITS if split not in splits.values()]:
        remedy = "Name some in a `split` column"
        if empty == ["validation"] or None in given.values():
            remedy += ", or change the cohort's `validation_share`, `test_share` or `split_seed`"
        raise UserError(
            f"{job.table}: fold {fold} has no {' and no '.join(empty)} photos. {remedy}."
        )
    return splits


def _units(
    listed: Mapping[str, Listing], photos: Mapping[str, Photo], job: LabelsJob
) -> dict[str, str]:
    """What each photo's split is drawn from. Identical photos with no subject share one.

    A user's photo may be edited, so it goes by name. A release is not, but a partial copy of it
    may gain duplicates, so its photos go by content.
    """
    if job.layout == "acne04":
        return {photo: photos[photo].sha256 for photo in listed}
    first_name: dict[str, str] = {}
    return {
        photo: plain(listing.subject or first_name.setdefault(photos[photo].sha256, photo))
        for photo, listing in listed.items()
    }


def _label(photo: str, listing: Listing, lesions: Mapping[str, list[Record]]) -> Record:
    counted = len(lesions[photo]) if photo in lesions else None
    return {
        "photo": photo,
        "subject": listing.subject,
        "visit": listing.visit,
        "view": listing.view,
        "grade": listing.grade,
        "count": counted if listing.count is None else listing.count,
    }
