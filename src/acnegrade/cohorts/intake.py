"""The labels stage: a cohort's own files become the labels and the raters' boxes."""

from dataclasses import asdict
from pathlib import Path

from acnegrade.cohorts.check import Checked, check_cohort
from acnegrade.cohorts.owners import note_owners
from acnegrade.cohorts.scan import Scan
from acnegrade.cohorts.understood import disagreements_table
from acnegrade.config.jobs import LabelsJob
from acnegrade.errors import UserError, raise_all
from acnegrade.runtime import Runtime
from acnegrade.store.box_table import write_boxes
from acnegrade.store.exports import write_csv
from acnegrade.store.records import write_record
from acnegrade.store.tables import typed_cell, write_table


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
    write_cohort(job, checked, labels, boxes, intake, disagreements)


def write_cohort(
    job: LabelsJob, checked: Checked, labels: Path, boxes: Path, intake: Path, disagreements: Path
) -> None:
    listings = dict(sorted(checked.listings.items()))
    if all(listing.grade is None for listing in listings.values()):
        raise UserError(
            f"{job.table or job.folder}: no photo has a grade. Name the column of grades: "
            "`columns: {grade: NAME}`."
        )
    rows = (
        {
            **asdict(listing),
            "photo": photo,
            "typed_counts": typed_cell(listing.typed_counts),
            "splits": [{"fold": fold, "split": split} for fold, split in listing.splits.items()],
        }
        for photo, listing in listings.items()
    )
    write_table(labels, "labels", rows, by_visit=checked.by_visit)
    by_rater = {
        name: {photo: rater.by_photo[photo] for photo in listings if photo in rater.by_photo}
        for name, rater in checked.raters.items()
    }
    write_boxes(boxes, by_rater, job.reference_boxes)
    header, differing = disagreements_table(listings, job.scale)
    write_csv(disagreements, header, differing)
    write_record(
        intake,
        "intake",
        {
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
            "model_labelled": sorted(
                {p for r in checked.raters.values() for p in r.model_labelled}
            ),
            "crops": {
                name: {p: asdict(crop) for p, crop in rater.crops.items() if p in listings}
                for name, rater in checked.raters.items()
                if rater.crops
            },
        },
    )
