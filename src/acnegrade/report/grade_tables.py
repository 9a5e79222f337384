"""grades.csv, lesions.csv, visits.csv and course.csv."""

from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from statistics import fmean

from acnegrade.boxes import added
from acnegrade.errors import NOTICE
from acnegrade.inference.grade import Box, Grade, GradedPhoto, to_boxes
from acnegrade.inference.photo_sheet import Entry
from acnegrade.longitudinal.course import Course, amounts_in
from acnegrade.longitudinal.retest import Retest
from acnegrade.longitudinal.visit_sheet import typed_count
from acnegrade.schema import count_column
from acnegrade.text import decimal_number, is_given, normalise_name, plain, write_csv
from acnegrade.versions import FORMATS

# MERGED grading.kept_columns: The further columns of a user's table, as they go into the tables of grades.

Cells = Mapping[str, str]


def with_kept(
    rows: Sequence[Mapping[str, object]], kept: Sequence[Cells], reserved: Collection[str]
) -> list[dict[str, object]]:
    """Each row with the user's cells after ours. A name that we use too gets a prefix."""
    ours = {normalise_name(name) for name in (*rows[0], *reserved)}
    theirs = dict.fromkeys(name for cells in kept for name in cells)
    taken, names = ours | set(map(normalise_name, theirs)), {}
    for name in theirs:
        new = name
        if _measure(name) or normalise_name(name) in ours:
            measure = typed_count(name) or plain(name)
            new = f"clinician_{measure}" if _measure(name) else f"table_{name}"
            while normalise_name(new) in taken:
                new = f"table_{new}"
        names[name] = new
    return [
        {**row, **{new: _as_written((cells or {}).get(name, "")) for name, new in names.items()}}
        for row, cells in zip_longest(rows, kept)
    ]


def cells_of_visits(visits: Sequence[Sequence[Entry]]) -> list[dict[str, str]]:
    """One cell for each visit, from those of its rows. Where they differ, counts are added, scores
    are averaged, and anything else is listed."""
    by_row = [
        list({entry.where: entry.columns for entry in entries}.values()) for entries in visits
    ]
    joined: list[dict[str, str]] = [{} for _ in visits]
    for name in by_row[0][0]:
        texts = [[row[name] for row in rows if row[name]] for rows in by_row]
        # A count that never differs within a visit is the visit's own, written on each row.
        by_photo = any(len(set(filter(is_given, cells))) > 1 for cells in texts)
        for cells, written, rows in zip(joined, texts, by_row, strict=True):
            numbers = [n for text in written if (n := decimal_number(text)) is not None]
            if by_photo and _measure(name) == "count":
                cells[name] = f"{sum(numbers):g}" if len(numbers) == len(rows) else ""
            elif by_photo and _measure(name) == "score" and numbers:
                cells[name] = f"{fmean(numbers):g}"
            else:
                distinct = {plain(text): text for text in filter(is_given, written)}
                cells[name] = "; ".join(distinct.values() or written[:1])
    return joined


def _measure(name: str) -> str | None:
    """Which of the model's answers a column of this name would be taken for."""
    key = normalise_name(name)
    if key in ("grade", "score"):
        return key
    first = key.partition(" ")[0]
    return "count" if first == "count" or (typed_count(key) and first != "clinician") else None


def _as_written(text: str) -> object:
    """A negative number is no formula, so it needs no apostrophe before it."""
    number = decimal_number(text) if text.startswith("-") and "," not in text else None
    return text if number is None else int(number) if text[1:].isdecimal() else number


# MERGED grading.tables: grades.csv, lesions.csv, visits.csv and course.csv.

LAST_COLUMNS = {"notice": NOTICE, "format_version": FORMATS["grades"]}


def write_grades(
    path: Path, assessed: Sequence[GradedPhoto], entries: Sequence[Entry], names: Sequence[str]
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


def write_lesions(path: Path, assessed: Sequence[GradedPhoto]) -> None:
    """A model that counts nothing gets no file."""
    rows = (
        [grade.image, *box, *LAST_COLUMNS.values()]
        for _, guarded, grade in assessed
        for box in to_boxes(guarded)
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
        {"subject": visit.subject, "visit": visit.visit, "photos": len(visit.entries)}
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
