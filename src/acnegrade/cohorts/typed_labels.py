"""From the raters' box classes to the cohort's lesion types, and each photo's typed counts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches

from acnegrade.boxes import Boxes
from acnegrade.cohorts.giveaway import Giveaway, giveaway_in
from acnegrade.cohorts.listing import Listing, Remarks
from acnegrade.cohorts.raters import RaterBoxes
from acnegrade.config.count_types import Groups
from acnegrade.config.jobs import LabelsJob
from acnegrade.errors import some
from acnegrade.lesion_types import tally
from acnegrade.sheets.text import counted, normalise_name


def withhold_giveaways(
    raters: Mapping[str, RaterBoxes], listings: Mapping[str, Listing], job: LabelsJob
) -> list[Giveaway]:
    """Takes the classes off a rater's boxes if they give the grade away, unless the user insists.
    Returns what was found."""
    grades = {photo: row.grade for photo, row in listings.items() if row.grade is not None}
    found = []
    for name, rater in raters.items():
        if giveaway := giveaway_in(rater.by_photo, grades):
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
    remarks.notices += _notices(typed, job)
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
            remarks.problems.append(
                f"No box has the class `{meant[0]}`, which `count_types` lists, but some have "
                f"`{name}`. List that too, under its type."
            )
    if strays:
        remarks.notices.append(
            "Boxes of these classes are in none of the `count_types`, so they count as lesions "
            f"of an unknown type: {some(strays, most=20)}."
        )


def _with_typed_counts(row: Listing, boxes: Boxes | None, types: Groups) -> Listing:
    """Where none are written, they come from boxes that all have a type, and are all there are."""
    if row.typed_counts or boxes is None or row.count != len(boxes):
        return row
    return replace(row, typed_counts=tally(boxes, types)) if boxes.are_of(types).all() else row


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
