"""Reads all of a cohort's own files, and gathers every problem on the way."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

from acnegrade.cohorts.acne04_layout import read_acne04_listings
from acnegrade.cohorts.contradictions import contradictions
from acnegrade.cohorts.folder_layout import read_folder_listings
from acnegrade.cohorts.giveaway import Giveaway
from acnegrade.cohorts.listing import Listing, Remarks
from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.raters import RaterBoxes, read_raters
from acnegrade.cohorts.scan import Scan
from acnegrade.cohorts.table_layout import read_table_listings
from acnegrade.cohorts.typed_labels import total_count, with_lesion_types, withhold_giveaways
from acnegrade.cohorts.visit_grades import grades_are_of_visits, with_visits_grades
from acnegrade.cohorts.withdrawn import refuse_subject
from acnegrade.config.jobs import LabelsJob
from acnegrade.errors import UserError, some
from acnegrade.files import BOX_SUFFIXES, CLASS_FILES, passed_over, passed_over_notices
from acnegrade.sheets.ids import likeness
from acnegrade.sheets.selection import Condition
from acnegrade.sheets.text import encoding_hint
from acnegrade.store.cache import Cache

UNLISTED = "not listed, and not used:"


@dataclass
class Checked:
    remarks: Remarks = field(default_factory=Remarks)
    listed: int = 0
    listed_subjects: int = 0
    photo_size: tuple[int, int] | None = None  # where all photos have one width and height
    listings: dict[str, Listing] = field(default_factory=dict)  # by photo, in the table's order
    raters: dict[str, RaterBoxes] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)
    subjects: dict[str, str] = field(default_factory=dict)  # by photo, used or left out
    giveaways: list[Giveaway] = field(default_factory=list)
    by_visit: bool = False  # a grade is that of a visit's views together


def check_cohort(
    job: LabelsJob, photos: Scan, cache: Cache, conditions: Sequence[Condition] = ()
) -> Checked:
    """The `conditions` choose some of a table's rows."""
    checked = Checked()
    remarks = checked.remarks
    try:
        listings, has_grades = _listings(job, photos, remarks, conditions)
        for row in listings:
            refuse_subject(job.withdrawn, row.subject or "", job.cohort, row.where)
    except UserError as error:
        remarks.problems.append(str(error))
        unlabelled = {photo: Listing(photo, "") for photo in photos.photos}
        read_raters(job, photos, unlabelled, cache, remarks)
        return checked
    checked.listed = len(listings)
    checked.listed_subjects = len({row.subject for row in listings} - {None})
    _match(listings, photos, job, checked)
    sizes = {(photo.width, photo.height) for photo in photos.photos.values()}
    checked.photo_size = sizes.pop() if len(sizes) == 1 else None
    if conditions:
        checked.unlisted = []  # the other rows may list them
    _note_unused(photos, job, checked)
    checked.raters = read_raters(job, photos, checked.listings, cache, remarks)
    _complete(job, has_grades, checked)
    checked.giveaways = withhold_giveaways(checked.raters, checked.listings, job)
    if job.count_types:
        checked.listings = with_lesion_types(checked.listings, checked.raters, job, remarks)
    return checked


def _listings(
    job: LabelsJob, photos: Scan, remarks: Remarks, conditions: Sequence[Condition]
) -> tuple[list[Listing], bool]:
    if job.table is None:
        return read_folder_listings(job, photos.names, remarks), True
    if job.layout == "acne04":
        folds = () if job.splits == "drawn" else job.folds
        return read_acne04_listings(job.table, folds, job.scale), True
    return read_table_listings(job, photos.names, remarks, conditions)


def _match(listings: list[Listing], photos: Scan, job: LabelsJob, checked: Checked) -> None:
    names, remarks = PhotoNames(photos.names), checked.remarks
    seen: dict[str, Listing] = {}
    absent = []
    for listing in listings:
        try:
            photo = names.find(listing.name, listing.where)
        except UserError as error:
            remarks.problems.append(str(error))
            continue
        if photo is None:
            absent.append(listing)
        elif seen.setdefault(photo, listing) is not listing:
            remarks.problems.append(
                f"{listing.where}: {photo} is already listed at {seen[photo].where}."
            )
        elif photo in photos.unreadable:
            row = f" It is listed at {listing.where}." if job.table else ""
            remarks.refuse(photos.unreadable[photo] + row, "skip_bad_photos", job.skip_bad_photos)
        else:
            checked.listings[photo] = listing
    checked.subjects = {photo: row.subject for photo, row in seen.items() if row.subject}
    checked.absent = [listing.name for listing in absent]
    hint = encoding_hint(*checked.absent)
    if absent and not seen:
        remarks.problems.append(
            f"{job.table}: none of its photos is in {job.folder}: {some(checked.absent)}.{hint}"
        )
    elif not job.allow_missing_photos:
        for problem in _not_found(absent, photos.photos.keys() - seen.keys(), job.folder):
            remarks.refuse(problem, "allow_missing_photos", skip=False)
    elif hint:
        remarks.notices.append(f"{job.table}: left out as absent: {some(checked.absent)}.{hint}")
    checked.unlisted = [photo for photo in photos.names if photo not in seen]


def _note_unused(photos: Scan, job: LabelsJob, checked: Checked) -> None:
    remarks = checked.remarks
    if checked.unlisted:
        remarks.notices.append(
            f"{job.folder}: {len(checked.unlisted)} {UNLISTED} {some(checked.unlisted)}."
        )
    remarks.notices += [photos.unreadable[p] for p in checked.unlisted if p in photos.unreadable]
    remarks.notices += passed_over_notices(_not_read(job))


def _not_read(job: LabelsJob) -> dict[Path, str]:
    """The files among the photos that are neither photos nor the cohort's table or boxes."""
    boxes = {path.resolve() for rater in job.raters.values() for path in rater.boxes or ()}
    given = boxes | {job.table.resolve()} if job.table else boxes

    def is_read(file: Path) -> bool:
        if file.name in CLASS_FILES:
            return bool(boxes)
        among_boxes = file.suffix.lower() in BOX_SUFFIXES and boxes & set(file.parents)
        return file in given or bool(among_boxes)

    return {f: why for f, why in passed_over([job.folder]).items() if not is_read(f.resolve())}


def _not_found(absent: list[Listing], unlisted: set[str], folder: Path) -> Iterator[str]:
    """A message for each absent photo, with its likely cause."""
    by_stem: dict[tuple[str, ...], list[str]] = {}
    for photo in unlisted:
        by_stem.setdefault(likeness(PureWindowsPath(photo).stem), []).append(photo)
    for listing in absent:
        cause = encoding_hint(listing.name)
        if others := by_stem.get(likeness(PureWindowsPath(listing.name).stem)):
            cause = f" Is it {some(others, most=3)}?"
        elif os.path.isfile(folder / listing.name):  # noqa: PTH113 (takes any name)
            cause = (
                " The file is there, but is hidden, is of a kind that is not read, or was taken "
                "out by `acnegrade cache forget`."
            )
        yield f"{listing.where}: there is no photo `{listing.name}`.{cause}"


def _complete(job: LabelsJob, has_grades: bool, checked: Checked) -> None:
    """Counts from the reference boxes or the typed counts where none is written, and grades from
    counts likewise."""
    remarks = checked.remarks
    boxes = checked.raters.get(job.reference_boxes or "", RaterBoxes()).by_photo
    listings = {
        photo: replace(row, count=len(boxes[photo]) if photo in boxes else total_count(row, job))
        if row.count is None
        else row
        for photo, row in checked.listings.items()
    }
    checked.by_visit = grades_are_of_visits(listings, job, remarks)
    remarks.notices += contradictions(listings, boxes, job.scale, checked.by_visit)
    if not has_grades:
        if not job.scale.count_limits or all(row.count is None for row in listings.values()):
            remarks.notices.append(
                f"{job.table}: has no column `grade`, so no model can be trained on it. If yours "
                "has another name, say so: `columns: {grade: NAME}` (--column grade=NAME)."
            )
            checked.listings = listings
            return
        remarks.notices.append(f"{job.table}: has no grades, so they follow from the counts.")
        for photo, row in listings.items():
            if row.count is not None:
                listings[photo] = replace(row, grade=job.scale.grade_of(row.count))
    checked.listings, ungraded = {}, []
    if checked.by_visit:
        listings = with_visits_grades(listings, job, remarks)
    for photo, row in listings.items():
        if row.grade is None and not row.faulty:
            if row.count is None or row.rater_grades or job.skip_bad_photos:
                problem = f"{row.where}: {photo} has no grade."
                remarks.refuse(problem, "skip_bad_photos", job.skip_bad_photos)
                continue
            ungraded.append(photo)
        checked.listings[photo] = row
    if ungraded:
        remarks.notices.append(
            f"{job.table}: these photos have a count or boxes but no grade, so they teach the "
            f"detectors and are never tested: {some(ungraded)}."
        )
