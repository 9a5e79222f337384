"""Fills in the counts and grades that a cohort's rows leave out, from what else is known."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from acnegrade.boxes import Boxes, count_by_type
from acnegrade.cohorts.layouts import (
    Listing,
    group_by_visit,
)
from acnegrade.errors import Remarks, some
from acnegrade.jobs import LabelsJob
from acnegrade.scale import Scale
from acnegrade.text import counted

FEWEST_TO_TELL = 10  # visits whose views all agree, before that is taken for a habit


def complete_labels(
    listings: Mapping[str, Listing],
    boxes: Mapping[str, Boxes],
    has_grades: bool,
    job: LabelsJob,
    remarks: Remarks,
) -> tuple[dict[str, Listing], bool]:
    """Return the listings that can be used, and whether a grade is that of a whole visit.

    A count that is not written comes from the reference `boxes` or the typed counts. In a table
    with no column of grades, those come from the counts.
    """
    completed = {
        photo: replace(row, count=len(boxes[photo]) if photo in boxes else _typed_total(row, job))
        if row.count is None
        else row
        for photo, row in listings.items()
    }
    by_visit = _grades_are_of_visits(completed, job, remarks)
    remarks.add("notice", *_contradictions(completed, boxes, job.scale, by_visit))
    if not has_grades:
        if not job.scale.count_limits or all(row.count is None for row in completed.values()):
            remarks.add(
                "notice",
                f"{job.table}: has no column `grade`, so no model can be trained on it. If yours "
                "has another name, say so: `columns: {grade: NAME}` (--column grade=NAME).",
            )
            return completed, by_visit
        remarks.add("notice", f"{job.table}: has no grades, so they follow from the counts.")
        for photo, row in completed.items():
            if row.count is not None:
                completed[photo] = replace(row, grade=job.scale.grade_of(row.count))
    if by_visit:
        completed = _with_visit_grades(completed, job, remarks)
    return _usable(completed, job, remarks), by_visit


def with_typed_counts(
    listings: Mapping[str, Listing], boxes: Mapping[str, Boxes], job: LabelsJob, remarks: Remarks
) -> dict[str, Listing]:
    """Where no typed counts are written, count boxes that all have a type and are all there are."""
    typed, types = dict(listings), job.count_types
    for photo, row in listings.items():
        drawn = boxes.get(photo)
        if row.typed_counts or drawn is None or row.count != len(drawn):
            continue
        if drawn.have_type(types).all():
            typed[photo] = replace(row, typed_counts=count_by_type(drawn, types))
    remarks.add("notice", *_typed_count_notices(typed, job))
    return typed


def views_always_agree(visits: Iterable[Sequence[int | None]]) -> bool:
    """Tell whether many visits have several views, and none of them has two grades."""
    grades = [found for views in visits if len(views) > 1 and (found := set(views) - {None})]
    return len(grades) >= FEWEST_TO_TELL and max(map(len, grades)) == 1


def _grades_are_of_visits(
    listings: Mapping[str, Listing], job: LabelsJob, remarks: Remarks
) -> bool:
    """Settle `grade_is_of: auto`. Views that are graded one by one differ now and then, unless
    each has its grade from its own count."""
    if job.by_visit or job.grade_is_of != "auto":
        return job.by_visit
    visits = [views.values() for views in group_by_visit(listings).values() if len(views) > 1]
    if not views_always_agree([row.grade for row in views] for views in visits):
        return False
    rows = [row for views in visits for row in views]
    taught = [row for row in rows if set(row.splits.values()) != {"test"}]
    if job.scale.count_limits and all(
        row.count is not None and row.grade in (None, job.scale.grade_of(row.count))
        for row in taught or rows
    ):
        return False
    remarks.add(
        "notice",
        f"{job.table}: the photos of a visit never differ in grade, so each grade is taken for its "
        "whole visit's.",
    )
    return True


def _with_visit_grades(
    listings: Mapping[str, Listing], job: LabelsJob, remarks: Remarks
) -> dict[str, Listing]:
    """A visit's grade may stand on one of its rows, or on all."""
    completed, source, visits = dict(listings), job.table or job.folder, group_by_visit(listings)
    grades = {key: {row.grade for row in views.values()} - {None} for key, views in visits.items()}
    if not visits:
        remarks.add("problem", f"{source}: `grade_is_of: visit` needs a column `subject`.")
    for key, views in visits.items():
        if len(grades[key]) > 1:
            remarks.add(
                "problem",
                f"{some(list(views))} are one visit of {key[0]}, but differ in grade. Give them "
                "one grade, or tell the visits apart in the column `visit`.",
                at=next(iter(views.values())).where,
            )
        elif grades[key]:
            [grade] = grades[key]
            completed |= {photo: replace(row, grade=grade) for photo, row in views.items()}
    return completed


def _usable(
    listings: Mapping[str, Listing], job: LabelsJob, remarks: Remarks
) -> dict[str, Listing]:
    """Refuse the photos with no grade, unless they have a count for the detectors to learn from."""
    usable, ungraded = {}, []
    for photo, row in listings.items():
        if row.grade is None and not row.faulty:
            is_unwanted = job.skip_bad_photos and not job.keep_counted
            if row.count is None or row.rater_grades or is_unwanted:
                problem = f"{photo} has no grade."
                remarks.refuse(problem, "skip_bad_photos", job.skip_bad_photos, at=row.where)
                continue
            ungraded.append(photo)
        usable[photo] = row
    if ungraded:
        remarks.add(
            "notice",
            f"{job.table}: these photos have a count or boxes but no grade, so they teach the "
            f"detectors and are never tested: {some(ungraded)}.",
        )
    return usable


def _contradictions(
    listings: Mapping[str, Listing], boxes: Mapping[str, Boxes], scale: Scale, by_visit: bool
) -> Iterator[str]:
    """Yield a notice for each kind. Raters do disagree with themselves, so none is a problem."""
    other_count, other_grade = [], []
    for photo, row in listings.items():
        if photo in boxes and len(boxes[photo]) != row.count:
            other_count.append(f"{photo} ({row.count}, with {len(boxes[photo])} drawn)")
        # One view need not show what its visit did.
        if by_visit or row.grade is None or row.count is None or not scale.count_limits:
            continue
        if scale.grade_of(row.count) != row.grade:
            other_grade.append(f"{photo} ({scale.grades[row.grade]}, count {row.count})")
    if named := some(other_count, most=20):
        yield f"Photos whose written count, which is used, is not their number of boxes: {named}."
    if named := some(other_grade, most=20):
        yield (
            f"Photos whose count means another grade than the one that they have and keep: {named}."
        )


def _typed_total(row: Listing, job: LabelsJob) -> int | None:
    """Add up the typed counts, if the row has them all."""
    complete = len(row.typed_counts) == len(job.count_types) > 0
    return sum(row.typed_counts.values()) if complete else None


def _typed_count_notices(listings: Mapping[str, Listing], job: LabelsJob) -> Iterator[str]:
    differing = []
    for photo, row in listings.items():
        typed, count = sum(row.typed_counts.values()), row.count
        if count is not None and (typed > count or _typed_total(row, job) not in (None, count)):
            differing.append(f"{photo} ({count}, with {typed} by type)")
    if differing:
        yield f"Photos whose typed counts do not add up to their count: {some(differing, most=20)}."
    for name in job.count_types:
        known = [row.typed_counts[name] for row in listings.values() if name in row.typed_counts]
        yield f"The type {name} is counted on {counted(len(known), 'photo')}: {sum(known)} lesions."
