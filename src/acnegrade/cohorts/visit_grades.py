"""Grades that were given to a visit as a whole, and not to each of its photos."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from acnegrade.cohorts.layouts import Listing
from acnegrade.errors import Remarks, some
from acnegrade.jobs import LabelsJob

FEWEST_TO_TELL = 10  # visits whose views all agree, before that is taken for a habit


def grades_are_of_visits(listings: Mapping[str, Listing], job: LabelsJob, remarks: Remarks) -> bool:
    """Settle `grade_is_of: auto`. Views that are graded one by one differ now and then, unless
    each has its grade from its own count."""
    if job.by_visit or job.grade_is_of != "auto":
        return job.by_visit
    visits = [views.values() for views in _visits(listings).values() if len(views) > 1]
    if not views_always_agree([row.grade for row in views] for views in visits):
        return False
    if job.scale.count_limits and all(
        row.count is not None and row.grade in (None, job.scale.grade_of(row.count))
        for views in visits
        for row in views
    ):
        return False
    remarks.add(
        "notice",
        f"{job.table}: the photos of a visit never differ in grade, so each grade is taken for its "
        "whole visit's.",
    )
    return True


def views_always_agree(visits: Iterable[Sequence[int | None]]) -> bool:
    """Whether many visits have several views, and none of them has two grades."""
    grades = [found for views in visits if len(views) > 1 and (found := set(views) - {None})]
    return len(grades) >= FEWEST_TO_TELL and max(map(len, grades)) == 1


def _visits(listings: Mapping[str, Listing]) -> dict[tuple[str, str | None], dict[str, Listing]]:
    visits: dict[tuple[str, str | None], dict[str, Listing]] = {}
    for photo, row in listings.items():
        if row.subject:
            visits.setdefault((row.subject, row.visit), {})[photo] = row
    return visits


def with_visits_grades(
    listings: Mapping[str, Listing], job: LabelsJob, remarks: Remarks
) -> dict[str, Listing]:
    """A visit's grade may stand on one of its rows, or on all."""
    completed, source, visits = dict(listings), job.table or job.folder, _visits(listings)
    grades = {key: {row.grade for row in views.values()} - {None} for key, views in visits.items()}
    if not visits:
        remarks.add("problem", f"{source}: `grade_is_of: visit` needs a column `subject`.")
    for key, views in visits.items():
        if len(grades[key]) > 1:
            remarks.add(
                "problem",
                f"{next(iter(views.values())).where}: {some(list(views))} are one visit of "
                f"{key[0]}, but differ in grade. Give them one grade, or tell the visits apart "
                "in the column `visit`.",
            )
        elif grades[key]:
            [grade] = grades[key]
            completed |= {photo: replace(row, grade=grade) for photo, row in views.items()}
    return completed
