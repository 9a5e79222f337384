"""Grades that were given to a visit as a whole, and not to each of its photos."""

from collections.abc import Mapping
from dataclasses import replace

from acnegrade.cohorts.listing import Listing, Remarks
from acnegrade.config.jobs import LabelsJob
from acnegrade.errors import some

FEWEST_TO_TELL = 10  # visits whose views all agree, before that is taken for a habit


def with_visits_grades(
    listings: Mapping[str, Listing], job: LabelsJob, remarks: Remarks
) -> dict[str, Listing]:
    """A visit's grade may stand on one of its rows, or on all."""
    visits: dict[tuple[str, str | None], dict[str, Listing]] = {}
    for photo, row in listings.items():
        if row.subject:
            visits.setdefault((row.subject, row.visit), {})[photo] = row
    grades = {key: {row.grade for row in its.values()} - {None} for key, its in visits.items()}
    completed, source = dict(listings), job.table or job.folder
    if not job.by_visit:
        several = [len(grades[key]) for key, views in visits.items() if len(views) > 1]
        if job.grade_is_of == "auto" and len(several) >= FEWEST_TO_TELL and max(several) == 1:
            remarks.notices.append(
                f"{source}: the photos of a visit never differ in grade. If the visit was graded "
                "as a whole, set the cohort's `grade_is_of: visit` (evaluate --by-visit)."
            )
        return completed
    if not visits:
        remarks.problems.append(f"{source}: `grade_is_of: visit` needs a column `subject`.")
    for key, views in visits.items():
        if len(grades[key]) > 1:
            remarks.problems.append(
                f"{next(iter(views.values())).where}: {some(list(views))} are one visit of "
                f"{key[0]}, but differ in grade. Give them one grade, or tell the visits apart "
                "in the column `visit`."
            )
        elif grades[key]:
            [grade] = grades[key]
            completed |= {photo: replace(row, grade=grade) for photo, row in views.items()}
    return completed
