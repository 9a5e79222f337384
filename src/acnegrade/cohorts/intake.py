"""The labels stage: a cohort's own files become the labels and the raters' boxes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath

from acnegrade.boxes import Boxes
from acnegrade.cohorts.annotations.classes import ClassLeak, find_class_leak
from acnegrade.cohorts.annotations.raters import RaterBoxes, read_raters
from acnegrade.cohorts.completion import complete_labels, with_typed_counts
from acnegrade.cohorts.discovery import BOX_SUFFIXES, CLASS_FILES, passed_over, passed_over_notices
from acnegrade.cohorts.ids import id_skeleton
from acnegrade.cohorts.labelled_table import Condition
from acnegrade.cohorts.layouts import (
    Listing,
    read_acne04_listings,
    read_folder_listings,
    read_table_listings,
    with_subjects,
)
from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.owners import note_owners
from acnegrade.cohorts.scan import Scan
from acnegrade.errors import Place, Remarks, UserError, raise_all, some
from acnegrade.jobs import LabelsJob
from acnegrade.runtime import Runtime
from acnegrade.scale import Scale
from acnegrade.schema import Groups, count_column
from acnegrade.store.cache import Cache
from acnegrade.store.frames import Frame
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import BoxesBySource, typed_counts_cell, write_boxes, write_table
from acnegrade.text import encoding_hint, normalise_name, write_csv

Table = tuple[list[str], list[list[object]]]  # a header and its rows


@dataclass
class CheckedCohort:
    """All that a cohort's own files say, as far as they could be read."""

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


def read_cohort(
    job: LabelsJob,
    runtime: Runtime,
    photos: Path,
    labels: Path,
    boxes: Path,
    intake: Path,
    disagreements: Path,
) -> None:
    """Check the cohort, and write its labels, its boxes and the record of what was read."""
    scanned = Scan.read(photos)
    checked = check_cohort(job, scanned, runtime.cache)
    owned = (
        (photo.sha256, name, checked.subjects.get(name)) for name, photo in scanned.photos.items()
    )
    note_owners(runtime.cache, job.cohort, owned)
    raise_all(checked.remarks.problems, rest="`acnegrade check --configfile FILE` lists them all")
    if all(listing.grade is None for listing in checked.listings.values()):
        raise UserError(
            f"{job.table or job.folder}: no photo has a grade. Name the column of grades: "
            "`columns: {grade: NAME}`."
        )
    write_table(labels, "labels", label_rows(checked), by_visit=checked.by_visit)
    write_boxes(boxes, _rater_boxes(checked), job.reference_boxes)
    write_csv(disagreements, *disagreements_table(_sorted(checked), job.scale))
    write_record(intake, "intake", intake_record(checked, job.scale))


def check_cohort(
    job: LabelsJob,
    photos: Scan,
    cache: Cache,
    conditions: Sequence[Condition] = (),
    frame: Frame | None = None,
) -> CheckedCohort:
    """Read a cohort's files, and gather every problem. The `conditions` choose a table's rows,
    and a `frame` stands in for its file."""
    checked = CheckedCohort()
    remarks = checked.remarks
    try:
        listings, has_grades = _read_listings(job, photos, remarks, conditions, frame)
    except UserError as error:
        remarks.add("problem", str(error))
        unlabelled = {photo: Listing(photo, Place(photo)) for photo in photos.photos}
        read_raters(job, photos, unlabelled, cache, remarks)
        return checked
    checked.listed = len(listings)
    checked.listed_subjects = len({row.subject for row in listings} - {None})
    _match_photos(listings, photos, job, checked)
    sizes = {(photo.width, photo.height) for photo in photos.photos.values()}
    checked.photo_size = sizes.pop() if len(sizes) == 1 else None
    if conditions:
        checked.unlisted = []  # the other rows may list them
    checked.note_unlisted(job.folder)
    unreadable = (photos.unreadable[p] for p in checked.unlisted if p in photos.unreadable)
    remarks.add("notice", *unreadable)
    remarks.add("notice", *passed_over_notices(_other_files(job)), topic="other_files")
    checked.raters = read_raters(job, photos, checked.listings, cache, remarks)
    reference = checked.raters.get(job.reference_boxes or "", RaterBoxes())
    checked.listings, checked.by_visit = complete_labels(
        checked.listings, reference.by_photo, has_grades, job, remarks
    )
    checked.giveaways = _withhold_giveaways(checked.raters, checked.listings, job)
    if job.count_types:
        _group_classes(checked.raters, job.count_types, remarks)
        checked.listings = with_typed_counts(checked.listings, reference.by_photo, job, remarks)
    return checked


def label_rows(checked: CheckedCohort) -> list[Record]:
    """Return the rows of the stored labels table."""
    return [
        {
            **asdict(listing),
            "photo": photo,
            "typed_counts": typed_counts_cell(listing.typed_counts),
            "splits": [{"fold": fold, "split": split} for fold, split in listing.splits.items()],
        }
        for photo, listing in _sorted(checked).items()
    ]


def intake_record(checked: CheckedCohort, scale: Scale) -> Record:
    """Say what was listed, what is used, and what was left out."""
    listings, by_rater = _sorted(checked), _rater_boxes(checked)
    _, differing = disagreements_table(listings, scale)
    return {
        "listed": checked.listed,
        "subjects": {
            "listed": checked.listed_subjects,
            "found": len(set(checked.subjects.values())),
        },
        "photo_size": checked.photo_size,
        "used": len(listings),
        "absent": checked.absent,
        "unlisted": checked.unlisted,
        "left_out": checked.remarks.left_out,
        "left_out_subjects": {p: s for p, s in checked.subjects.items() if p not in listings},
        "notices": checked.remarks.notices,
        "further_columns": list(next(iter(listings.values())).columns),
        "disagreements": len(differing),
        "raters": {
            name: {"photos": len(found), "lesions": sum(map(len, found.values()))}
            for name, found in by_rater.items()
        },
        "giveaways": [giveaway._asdict() for giveaway in checked.giveaways],
        "model_labelled": sorted({p for r in checked.raters.values() for p in r.model_labelled}),
        "crops": {
            name: {p: asdict(crop) for p, crop in rater.crops.items() if p in listings}
            for name, rater in checked.raters.items()
            if rater.crops
        },
    }


def labels_table(listings: Mapping[str, Listing], scale: Scale) -> Table:
    """Tabulate the labels, without the columns that are empty."""
    rows = [
        {
            "image": photo,
            "grade": None if row.grade is None else scale.grades[row.grade],
            "count": row.count,
            **{count_column(name): count for name, count in row.typed_counts.items()},
            "subject": row.subject,
            "visit": row.visit,
            "view": row.view,
            "split": row.splits.get(0),
            **{f"grade by {rater}": scale.grades[g] for rater, g in row.rater_grades.items()},
            **row.columns,
        }
        for photo, row in listings.items()
    ]
    names = dict.fromkeys(name for row in rows for name in row)
    header = [name for name in names if any(row.get(name) not in (None, "") for row in rows)]
    return header, [[row.get(name) for name in header] for row in rows]


def disagreements_table(listings: Mapping[str, Listing], scale: Scale) -> Table:
    """Tabulate the photos on which any rater differs from another, or from the reference."""
    raters = sorted({rater for row in listings.values() for rater in row.rater_grades})
    rows: list[list[object]] = []
    for photo, row in listings.items():
        grades = [row.grade, *(row.rater_grades.get(rater) for rater in raters)]
        if len(given := {grade for grade in grades if grade is not None}) > 1:
            names = [None if grade is None else scale.grades[grade] for grade in grades]
            rows.append([photo, *names, max(given) - min(given)])
    return ["image", "reference", *raters, "spread"], rows


def _read_listings(
    job: LabelsJob,
    photos: Scan,
    remarks: Remarks,
    conditions: Sequence[Condition],
    frame: Frame | None,
) -> tuple[list[Listing], bool]:
    if job.table is None:
        return read_folder_listings(job, photos.names, remarks), True
    if job.layout == "acne04":
        folds = () if job.splits == "drawn" else job.folds
        listings = read_acne04_listings(job.table, folds, job.scale)
        if job.subjects:
            listings = with_subjects(listings, job.subjects, job, remarks)
        return listings, True
    return read_table_listings(job, photos.names, remarks, conditions, frame)


def _match_photos(
    listings: list[Listing], photos: Scan, job: LabelsJob, checked: CheckedCohort
) -> None:
    names, remarks = PhotoNames(photos.names), checked.remarks
    seen: dict[str, Listing] = {}
    absent = []
    for listing in listings:
        try:
            photo = names.find(listing.name)
        except UserError as error:
            remarks.add("problem", str(error), at=listing.where)
            continue
        if photo is None:
            absent.append(listing)
        elif seen.setdefault(photo, listing) is not listing:
            problem = f"{photo} is already listed at {seen[photo].where}."
            remarks.add("problem", problem, at=listing.where)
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
        problems = _not_found(absent, photos.photos.keys() - seen.keys(), job.folder)
        for listing, problem in zip(absent, problems, strict=True):
            remarks.refuse(problem, "allow_missing_photos", skip=False, at=listing.where)
    elif hint:
        remarks.add("notice", f"{job.table}: left out as absent: {some(checked.absent)}.{hint}")
    checked.unlisted = [photo for photo in photos.names if photo not in seen]


def _other_files(job: LabelsJob) -> dict[Path, str]:
    """Find the files among the photos that are neither photos nor the cohort's table or boxes."""
    boxes = {path.resolve() for rater in job.raters.values() for path in rater.boxes or ()}
    given = boxes | {job.table.resolve()} if job.table else boxes

    def is_read(file: Path) -> bool:
        if file.name in CLASS_FILES:
            return bool(boxes)
        among_boxes = file.suffix.lower() in BOX_SUFFIXES and boxes & set(file.parents)
        return file in given or bool(among_boxes)

    return {f: why for f, why in passed_over([job.folder]).items() if not is_read(f.resolve())}


def _not_found(absent: list[Listing], unlisted: set[str], folder: Path) -> Iterator[str]:
    """Word the problem of each absent photo, with its likely cause."""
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
        yield f"there is no photo `{listing.name}`.{cause}"


def _withhold_giveaways(
    raters: Mapping[str, RaterBoxes], listings: Mapping[str, Listing], job: LabelsJob
) -> list[ClassLeak]:
    """Take the classes off a rater's boxes if they give the grade away, unless the user insists."""
    grades = {photo: row.grade for photo, row in listings.items() if row.grade is not None}
    found = []
    for name, rater in raters.items():
        if giveaway := find_class_leak(rater.by_photo, grades):
            found.append(giveaway._replace(rater=name, kept=job.trust_box_classes))
            if not job.trust_box_classes:
                rater.by_photo = {p: Boxes.of(boxes.rows) for p, boxes in rater.by_photo.items()}
    return found


def _group_classes(raters: Mapping[str, RaterBoxes], types: Groups, remarks: Remarks) -> None:
    """Rename the boxes' classes after their types. One that is in no type stays as it is."""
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


def _sorted(checked: CheckedCohort) -> dict[str, Listing]:
    return dict(sorted(checked.listings.items()))


def _rater_boxes(checked: CheckedCohort) -> BoxesBySource:
    photos = sorted(checked.listings)
    return {
        name: {photo: rater.by_photo[photo] for photo in photos if photo in rater.by_photo}
        for name, rater in checked.raters.items()
    }
