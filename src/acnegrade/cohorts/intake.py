"""The labels stage: a cohort's own files become the labels and the raters' boxes."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from acnegrade.cohorts.check import Checked, check_cohort
from acnegrade.cohorts.layouts import Listing
from acnegrade.cohorts.owners import note_owners
from acnegrade.cohorts.scan import Scan
from acnegrade.errors import UserError, raise_all
from acnegrade.jobs import LabelsJob
from acnegrade.runtime import Runtime
from acnegrade.scale import Scale
from acnegrade.schema import count_column
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import BoxesBySource, typed_cell, write_boxes, write_table
from acnegrade.text import write_csv

# MERGED cohorts.understood: A cohort's labels as they were understood, as rows for a CSV file.

Table = tuple[list[str], list[list[object]]]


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
    """The photos on which any rater differs from another, or from the reference."""
    raters = sorted({rater for row in listings.values() for rater in row.rater_grades})
    rows: list[list[object]] = []
    for photo, row in listings.items():
        grades = [row.grade, *(row.rater_grades.get(rater) for rater in raters)]
        if len(given := {grade for grade in grades if grade is not None}) > 1:
            names = [None if grade is None else scale.grades[grade] for grade in grades]
            rows.append([photo, *names, max(given) - min(given)])
    return ["image", "reference", *raters, "spread"], rows


# MERGED cohorts.intake: The labels stage: a cohort's own files become the labels and the raters' boxes.


def read_cohort(
    job: LabelsJob,
    runtime: Runtime,
    photos: Path,
    labels: Path,
    boxes: Path,
    intake: Path,
    disagreements: Path,
) -> None:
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


def label_rows(checked: Checked) -> list[Record]:
    return [
        {
            **asdict(listing),
            "photo": photo,
            "typed_counts": typed_cell(listing.typed_counts),
            "splits": [{"fold": fold, "split": split} for fold, split in listing.splits.items()],
        }
        for photo, listing in _sorted(checked).items()
    ]


def intake_record(checked: Checked, scale: Scale) -> Record:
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


def _sorted(checked: Checked) -> dict[str, Listing]:
    return dict(sorted(checked.listings.items()))


def _rater_boxes(checked: Checked) -> BoxesBySource:
    photos = sorted(checked.listings)
    return {
        name: {photo: rater.by_photo[photo] for photo in photos if photo in rater.by_photo}
        for name, rater in checked.raters.items()
    }
