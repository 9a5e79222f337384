"""Reads all of a cohort's own files, and gathers every problem on the way."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath

from acnegrade.boxes import Boxes, count_by_type
from acnegrade.cohorts.annotations.classes import ClassLeak, find_class_leak
from acnegrade.cohorts.annotations.raters import RaterBoxes, read_raters
from acnegrade.cohorts.contradictions import contradictions
from acnegrade.cohorts.ids import id_skeleton
from acnegrade.cohorts.labelled_table import Condition
from acnegrade.cohorts.layouts import (
    Listing,
    read_acne04_listings,
    read_folder_listings,
    read_table_listings,
)
from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.scan import Scan
from acnegrade.cohorts.visit_grades import grades_are_of_visits, with_visits_grades
from acnegrade.errors import Place, Remarks, UserError, some
from acnegrade.files import BOX_SUFFIXES, CLASS_FILES, passed_over, passed_over_notices
from acnegrade.jobs import LabelsJob
from acnegrade.schema import Groups
from acnegrade.store.cache import Cache
from acnegrade.text import counted, encoding_hint, normalise_name

# MERGED cohorts.typed_labels: From the raters' box classes to the cohort's lesion types, and each photo's typed counts.


def withhold_giveaways(
    raters: Mapping[str, RaterBoxes], listings: Mapping[str, Listing], job: LabelsJob
) -> list[ClassLeak]:
    """Takes the classes off a rater's boxes if they give the grade away, unless the user insists.
    Returns what was found."""
    grades = {photo: row.grade for photo, row in listings.items() if row.grade is not None}
    found = []
    for name, rater in raters.items():
        if giveaway := find_class_leak(rater.by_photo, grades):
            found.append(giveaway._replace(rater=name, kept=job.trust_box_classes))
            if not job.trust_box_classes:
                rater.by_photo = {p: Boxes.of(boxes.rows) for p, boxes in rater.by_photo.items()}
    return found


def with_lesion_types(
    listings: Mapping[str, Listing],
    raters: Mapping[str, RaterBoxes],
    job: LabelsJob,
    remarks: Remarks,
) -> dict[str, Listing]:
    """The listings with their typed counts. The raters' boxes are named after their types."""
    _group_classes(raters, job.count_types, remarks)
    boxes = raters.get(job.reference_boxes or "", RaterBoxes()).by_photo
    typed = {p: _with_typed_counts(r, boxes.get(p), job.count_types) for p, r in listings.items()}
    remarks.add("notice", *_notices(typed, job))
    return typed


def total_count(row: Listing, job: LabelsJob) -> int | None:
    """The count that its typed counts make, if it has them all."""
    complete = len(row.typed_counts) == len(job.count_types) > 0
    return sum(row.typed_counts.values()) if complete else None


def _group_classes(raters: Mapping[str, RaterBoxes], types: Groups, remarks: Remarks) -> None:
    """A box whose class is in no type stays as it is."""
    type_of = {normalise_name(alias): name for name in types for alias in (name, *types[name])}
    present = {
        name for r in raters.values() for boxes in r.by_photo.values() for name in boxes.lesion_type
    }
    renamed = {name: type_of.get(normalise_name(name or ""), name) for name in present}
    for rater in raters.values():
        rater.by_photo = {
            photo: Boxes.of(boxes.rows, map(renamed.get, boxes.lesion_type))
            for photo, boxes in rater.by_photo.items()
        }
    written = {normalise_name(name) for name in present if name}
    strays = sorted(name for name in present if name and renamed[name] not in types)
    for name in strays:
        if meant := get_close_matches(
            normalise_name(name), sorted(type_of.keys() - written), 1, 0.85
        ):
            remarks.add(
                "problem",
                f"No box has the class `{meant[0]}`, which `count_types` lists, but some have "
                f"`{name}`. List that too, under its type.",
            )
    if strays:
        remarks.add(
            "notice",
            "Boxes of these classes are in none of the `count_types`, so they count as lesions "
            f"of an unknown type: {some(strays, most=20)}.",
        )


def _with_typed_counts(row: Listing, boxes: Boxes | None, types: Groups) -> Listing:
    """Where none are written, they come from boxes that all have a type, and are all there are."""
    if row.typed_counts or boxes is None or row.count != len(boxes):
        return row
    return (
        replace(row, typed_counts=count_by_type(boxes, types))
        if boxes.have_type(types).all()
        else row
    )


def _notices(listings: Mapping[str, Listing], job: LabelsJob) -> Iterator[str]:
    differing = []
    for photo, row in listings.items():
        typed, count = sum(row.typed_counts.values()), row.count
        if count is not None and (typed > count or total_count(row, job) not in (None, count)):
            differing.append(f"{photo} ({count}, with {typed} by type)")
    if differing:
        yield f"Photos whose typed counts do not add up to their count: {some(differing, most=20)}."
    for name in job.count_types:
        known = [row.typed_counts[name] for row in listings.values() if name in row.typed_counts]
        yield f"The type {name} is counted on {counted(len(known), 'photo')}: {sum(known)} lesions."


# MERGED cohorts.check: Reads all of a cohort's own files, and gathers every problem on the way.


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
    giveaways: list[ClassLeak] = field(default_factory=list)
    by_visit: bool = False  # a grade is that of a visit's views together

    def note_unlisted(self, folder: Path) -> None:
        if photos := self.unlisted:
            notice = f"{folder}: {len(photos)} not listed, and not used: {some(photos)}."
            self.remarks.add("notice", notice, topic="unlisted_photos")


def check_cohort(
    job: LabelsJob, photos: Scan, cache: Cache, conditions: Sequence[Condition] = ()
) -> Checked:
    """The `conditions` choose some of a table's rows."""
    checked = Checked()
    remarks = checked.remarks
    try:
        listings, has_grades = _listings(job, photos, remarks, conditions)
    except UserError as error:
        remarks.add("problem", str(error))
        unlabelled = {photo: Listing(photo, Place(photo)) for photo in photos.photos}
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
            remarks.add("problem", str(error))
            continue
        if photo is None:
            absent.append(listing)
        elif seen.setdefault(photo, listing) is not listing:
            remarks.add(
                "problem", f"{listing.where}: {photo} is already listed at {seen[photo].where}."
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
        remarks.add(
            "problem",
            f"{job.table}: none of its photos is in {job.folder}: {some(checked.absent)}.{hint}",
        )
    elif not job.allow_missing_photos:
        for problem in _not_found(absent, photos.photos.keys() - seen.keys(), job.folder):
            remarks.refuse(problem, "allow_missing_photos", skip=False)
    elif hint:
        remarks.add("notice", f"{job.table}: left out as absent: {some(checked.absent)}.{hint}")
    checked.unlisted = [photo for photo in photos.names if photo not in seen]


def _note_unused(photos: Scan, job: LabelsJob, checked: Checked) -> None:
    remarks = checked.remarks
    checked.note_unlisted(job.folder)
    unreadable = (photos.unreadable[p] for p in checked.unlisted if p in photos.unreadable)
    remarks.add("notice", *unreadable)
    remarks.add("notice", *passed_over_notices(_not_read(job)), topic="other_files")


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
        by_stem.setdefault(id_skeleton(PureWindowsPath(photo).stem), []).append(photo)
    for listing in absent:
        cause = encoding_hint(listing.name)
        if others := by_stem.get(id_skeleton(PureWindowsPath(listing.name).stem)):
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
    remarks.add("notice", *contradictions(listings, boxes, job.scale, checked.by_visit))
    if not has_grades:
        if not job.scale.count_limits or all(row.count is None for row in listings.values()):
            remarks.add(
                "notice",
                f"{job.table}: has no column `grade`, so no model can be trained on it. If yours "
                "has another name, say so: `columns: {grade: NAME}` (--column grade=NAME).",
            )
            checked.listings = listings
            return
        remarks.add("notice", f"{job.table}: has no grades, so they follow from the counts.")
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
        remarks.add(
            "notice",
            f"{job.table}: these photos have a count or boxes but no grade, so they teach the "
            f"detectors and are never tested: {some(ungraded)}.",
        )
