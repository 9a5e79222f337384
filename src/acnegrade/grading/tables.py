"""grades.csv, lesions.csv, visits.csv and course.csv."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from acnegrade.config.count_types import count_column
from acnegrade.errors import NOTICE
from acnegrade.grading.assessor import Assessed
from acnegrade.grading.course import Course, amounts_in
from acnegrade.grading.evidence import boxes_in
from acnegrade.grading.grade import Box, Grade
from acnegrade.grading.kept_columns import cells_of_visits, with_kept
from acnegrade.grading.photo_sheet import Entry
from acnegrade.grading.retest import Retest
from acnegrade.lesion_types import added
from acnegrade.store.exports import write_csv
from acnegrade.versions import FORMATS

LAST_COLUMNS = {"notice": NOTICE, "format_version": FORMATS["grades"]}


def write_grades(
    path: Path, assessed: Sequence[Assessed], entries: Sequence[Entry], names: Sequence[str]
) -> None:
    listed = {entry.path: entry for entry in entries}
    about = ["subject", "visit", "view"] if entries else []
    types = list(added(result.grade.typed_counts for result in assessed))
    rows = [
        {"image": grade.image, **grade_cells(grade, names, types)}
        | {name: getattr(listed.get(photo), name, "") for name in about}
        | {"score": _rounded(grade.score)}
        for photo, _, grade in assessed
    ]
    write_rows(path, rows, [listed[a.path].columns if a.path in listed else {} for a in assessed])


def write_lesions(path: Path, assessed: Sequence[Assessed]) -> None:
    """A model that counts nothing gets no file."""
    rows = (
        [grade.image, *box, *LAST_COLUMNS.values()]
        for _, verdict, grade in assessed
        for box in boxes_in(verdict.predictions)
    )
    if any(result.grade.count is not None for result in assessed):
        write_csv(path, ["image", *Box._fields, *LAST_COLUMNS], rows)


def write_visits(
    path: Path, courses: Sequence[Course], retest: Retest | None, names: Sequence[str]
) -> None:
    amounts = amounts_in(courses)
    visits = [step.visit for course in courses for step in course.steps]
    types = list(added(visit.grade.typed_counts for visit in visits))
    changes = [cells for course in courses for cells in course.cells(names, amounts, retest)]
    rows = [
        {name: getattr(visit, name) for name in ("subject", "visit", "photos")}
        | {"graded": len(visit.views), **grade_cells(visit.grade, names, types)}
        | {"score": _rounded(visit.grade.score), **change}
        for visit, change in zip(visits, changes, strict=True)
    ]
    write_rows(path, rows, cells_of_visits([visit.entries for visit in visits]))


def write_courses(path: Path, courses: Sequence[Course], names: Sequence[str]) -> None:
    write_rows(path, [course.summary(names) for course in courses])


def grade_cells(grade: Grade, names: Sequence[str], types: Sequence[str]) -> dict[str, object]:
    return {
        "status": grade.status,
        "grade": grade.grade,
        **{f"p_{name}": _rounded(grade.probabilities.get(name)) for name in names},
        "count": grade.count,
        **{count_column(name): grade.typed_counts.get(name) for name in types},
        "plausible": "; ".join(grade.plausible),
        "gate": _rounded(grade.gate),
        "flags": "; ".join(grade.flags),
        **{name: getattr(grade, name) for name in ("reason", "route", "message", "wording")},
    }


def write_rows(
    path: Path, rows: Sequence[Mapping[str, object]], kept: Sequence[Mapping[str, str]] = ()
) -> None:
    full = [{**row, **LAST_COLUMNS} for row in with_kept(rows, kept, LAST_COLUMNS)]
    write_csv(path, list(full[0]), (list(row.values()) for row in full))


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 6)
