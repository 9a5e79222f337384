"""From the raters' box classes to the cohort's lesion types, and each photo's typed counts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches

from acnegrade.boxes import Boxes
from acnegrade.cohorts.giveaway import giveaway_in
from acnegrade.cohorts.listing import Listing, Remarks
from acnegrade.cohorts.raters import RaterBoxes
from acnegrade.config.count_types import Groups
from acnegrade.config.jobs import LabelsJob
from acnegrade.errors import some
from acnegrade.lesion_types import tally
from acnegrade.sheets.text import counted, spelled
from acnegrade.store.records import Record


def withhold_giveaways(
    raters: Mapping[str, RaterBoxes], listings: Mapping[str, Listing], job: LabelsJob
) -> list[Record]:
    """Takes the classes off a rater's boxes if they give the grade away, unless the user insists.
    Returns what was found."""
    grades = {photo: row.grade for photo, row in listings.items() if row.grade is not None}
    found = []
    for name, rater in raters.items():
        if giveaway := giveaway_in(rater.by_photo, grades):
            found.append({"rater": name, **giveaway._asdict(), "kept": job.trust_box_classes})
            if not job.trust_box_classes:
                rater.by_photo = {p: Boxes.of(its.rows) for p, its in rater.by_photo.items()}
    return found


def group_classes(raters: Mapping[str, RaterBoxes], types: Groups, remarks: Remarks) -> None:
    """Names each box after its type. One whose class is in no type stays as it is."""
    type_of = {spelled(its): name for name in types for its in (name, *types[name])}
    present = {
        name for r in raters.values() for its in r.by_photo.values() for name in its.lesion_type
    }
    renamed = {name: type_of.get(spelled(name or ""), name) for name in present}
    for rater in raters.values():
        rater.by_photo = {
            photo: Boxes.of(its.rows, map(renamed.get, its.lesion_type))
            for photo, its in rater.by_photo.items()
        }
    written = {spelled(name) for name in present if name}
    strays = sorted(name for name in present if name and renamed[name] not in types)
    for name in strays:
        if meant := get_close_matches(spelled(name), sorted(type_of.keys() - written), 1, 0.85):
            remarks.problems.append(
                f"No box has the class `{meant[0]}`, which `count_types` lists, but some have "
                f"`{name}`. List that too, under its type."
            )
    if strays:
        remarks.notices.append(
            "Boxes of these classes are in none of the `count_types`, so they count as lesions "
            f"of an unknown type: {some(strays, most=20)}."
        )


def with_typed_counts(row: Listing, boxes: Boxes | None, types: Groups) -> Listing:
    """Where none are written, they come from boxes that all have a type, and are all there are."""
    if row.typed_counts or boxes is None or not types or row.count != len(boxes):
        return row
    return replace(row, typed_counts=tally(boxes, types)) if boxes.are_of(types).all() else row


def total_of(row: Listing, types: Groups) -> int | None:
    """The count that its typed counts make, if they are complete."""
    return sum(row.typed_counts.values()) if len(row.typed_counts) == len(types) > 0 else None


def typed_notices(listings: Mapping[str, Listing], types: Groups) -> Iterator[str]:
    differing = [
        f"{photo} ({row.count}, with {sum(row.typed_counts.values())} by type)"
        for photo, row in listings.items()
        if row.count is not None
        and (
            total_of(row, types) not in (None, row.count)
            or sum(row.typed_counts.values()) > row.count
        )
    ]
    if differing:
        yield f"Photos whose typed counts do not add up to their count: {some(differing, most=20)}."
    for name in types:
        known = [row.typed_counts[name] for row in listings.values() if name in row.typed_counts]
        yield f"The type {name} is counted on {counted(len(known), 'photo')}: {sum(known)} lesions."
