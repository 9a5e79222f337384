"""grades.csv, lesions.csv, visits.csv and course.csv, with the user's own columns after ours."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from statistics import fmean

from acnegrade.boxes import sum_by_type
from acnegrade.cohorts.photo_table import ListedPhoto
from acnegrade.errors import NOTICE, Place, Remarks
from acnegrade.features.regions import REGIONS
from acnegrade.inference.following import Followed
from acnegrade.inference.grade import STATES, Box, Grade, GradedPhoto, Lesion, to_boxes
from acnegrade.inference.views import ViewKey, by_view, usual_views
from acnegrade.longitudinal.course import Course, TimePoint, is_beyond_doubt
from acnegrade.longitudinal.measures import (
    REVIEW_COLUMN,
    SAME_SKIN,
    measure_kind,
    typed_count,
    usual_measure,
)
from acnegrade.longitudinal.retest import RetestError
from acnegrade.longitudinal.visit_sheet import SEVERAL
from acnegrade.schema import count_column
from acnegrade.text import decimal_number, is_given, normalise_name, plain, write_csv
from acnegrade.versions import FORMATS

LAST_COLUMNS = {"notice": NOTICE, "format_version": FORMATS["grades"]}
IF_KNOWN = (*map(count_column, REGIONS), "coverage")  # left out where no row has a value


def write_grades(
    path: Path, photos: Sequence[GradedPhoto], entries: Sequence[ListedPhoto], names: Sequence[str]
) -> None:
    listed = {entry.path: entry for entry in entries}
    about = ["subject", "visit", "view"] if entries else []
    types = list(sum_by_type(photo.grade.typed_counts for photo in photos))
    rows = [
        {"image": grade.image, **grade_cells(grade, names, types)}
        | {name: getattr(listed.get(file), name, "") for name in about}
        | {"score": _rounded(grade.score)}
        for file, _, grade in photos
    ]
    write_rows(path, rows, [listed[p.path].columns if p.path in listed else {} for p in photos])


def grade_rows(grades: Sequence[Grade]) -> list[dict[str, object]]:
    """Return the rows of grades.csv for the grades that `Grader.grade` gave."""
    names = list(dict.fromkeys(name for grade in grades for name in grade.probabilities))
    types = list(sum_by_type(grade.typed_counts for grade in grades))
    about = ["subject", "visit", "view"] if any(grade.columns for grade in grades) else []
    rows = [
        {"image": grade.image, **grade_cells(grade, names, types)}
        | {name: grade.columns.get(name, "") for name in about}
        | {"score": _rounded(grade.score)}
        for grade in grades
    ]
    kept = [{n: text for n, text in grade.columns.items() if n not in about} for grade in grades]
    return with_user_cells(rows, kept) if rows else []


def write_lesions(path: Path, photos: Sequence[GradedPhoto], followed: Followed) -> None:
    """Write a row for each lesion. A model that counts nothing gets no file."""
    rows = (
        [grade.image, *box, *rest, *LAST_COLUMNS.values()]
        for file, guarded, grade in photos
        for box, *rest in (
            followed[file].lesions if file in followed else map(Lesion, to_boxes(guarded))
        )
    )
    if any(photo.grade.count is not None for photo in photos):
        write_csv(path, ["image", *Box._fields, *Lesion._fields[1:], *LAST_COLUMNS], rows)


def write_visits(
    path: Path,
    courses: Sequence[Course],
    measures: Sequence[str],
    retest: RetestError | None,
    names: Sequence[str],
    remarks: Remarks,
) -> None:
    points = [(course, point) for course in courses for point in course.points]
    types, rows = list(sum_by_type(point.visit.grade.typed_counts for _, point in points)), []
    is_followed = any(point.states for _, point in points)
    for course, point in points:
        visit, pair = point.visit, point.pair
        changes = {
            f"{name}_{measure}": value
            for measure in measures
            for name, value in point.change(measure, retest)._asdict().items()
        }
        rows.append(
            {
                "subject": visit.subject,
                "visit": visit.visit,
                **_side_cell(course),
                "photos": len(visit.entries),
                "graded": sum(map(len, visit.takes.values())),
                **grade_cells(visit.grade, names, types),
                "score": _rounded(visit.grade.score),
                "date": point.date and str(point.date).removesuffix(" 00:00:00"),
                "day": point.day,
                "views": "; ".join(view.name for view in visit.views if view.name),
                "baseline": course.timeline.baseline,
                "compared_views": "; ".join(point.compared),
                "change_grade": _grade_change(*pair, names) if pair else None,
                "beyond_doubt": is_beyond_doubt(*pair, retest)
                if pair and point.is_reliable
                else None,
                **changes,
                **(_followed_cells(point) if is_followed else {}),
                "retest_from": retest.source if retest and point.is_reliable else None,
                "caveats": point.caveats,
            }
        )
    write_rows(path, rows, user_cells_by_visit(courses, remarks))


def write_courses(
    path: Path, courses: Sequence[Course], retest: RetestError | None, names: Sequence[str]
) -> None:
    rows = []
    for course in courses:
        visits, in_time = [point.visit for point in course.points], not course.timeline.doubt
        trusted = [visit for visit in visits if visit.grade.status == "graded" and in_time]
        trusted = [visit for visit in trusted if visit.visit not in course.timeline.unplaced]
        grades = [visit.grade for visit in trusted]
        several = len(trusted) > 1 and not course.timeline.fault
        rows.append(
            {
                "subject": course.subject,
                **_side_cell(course),
                "visits": len(visits),
                "order": "time" if in_time else "as in the table",
                "course": "; ".join(
                    f"{visit.visit or 'visit'}: {visit.grade.grade or 'no grade'}"
                    + " (deferred)" * (visit.grade.status == "deferred")
                    for visit in visits
                ),
                "first": grades[0].grade if grades else None,
                "last": grades[-1].grade if grades else None,
                "change": _grade_change(grades[0], grades[-1], names) if several else None,
                "beyond_doubt": is_beyond_doubt(grades[0], grades[-1], retest) if several else None,
                "between": f"{trusted[0].visit} and {trusted[-1].visit}" if several else None,
                "bundle": visits[0].grade.bundle,
            }
        )
    write_rows(path, rows)


def grade_cells(grade: Grade, names: Sequence[str], types: Sequence[str]) -> dict[str, object]:
    return {
        "status": grade.status,
        "grade": grade.grade,
        **{f"p_{name}": _rounded(grade.probabilities.get(name)) for name in names},
        "count": grade.count,
        **{count_column(name): grade.typed_counts.get(name) for name in types},
        **{count_column(name): grade.region_counts.get(name) for name in REGIONS},
        "coverage": grade.coverage,
        "plausible": "; ".join(grade.plausible),
        "gate": _rounded(grade.gate),
        "flags": "; ".join(grade.flags),
        **{
            name: getattr(grade, name)
            for name in ("reason", "route", "message", "wording", "bundle")
        },
    }


def write_rows(
    path: Path, rows: Sequence[Mapping[str, object]], kept: Sequence[Mapping[str, str]] = ()
) -> None:
    full = with_user_cells(rows, kept)
    write_csv(path, list(full[0]), (list(row.values()) for row in full))


def with_user_cells(
    rows: Sequence[Mapping[str, object]], kept: Sequence[Mapping[str, str]]
) -> list[dict[str, object]]:
    """Put the user's `kept` cells after ours in each row. A name that we use gets a prefix."""
    unused = [name for name in IF_KNOWN if all(row.get(name) is None for row in rows)]
    rows = [{name: cell for name, cell in row.items() if name not in unused} for row in rows]
    ours = {normalise_name(name) for name in (*rows[0], *LAST_COLUMNS)}
    theirs = dict.fromkeys(name for cells in kept for name in cells)
    taken, names = ours | set(map(normalise_name, theirs)), {}
    for name in theirs:
        new = name
        key = normalise_name(name)
        if _measure(name) or key in ours or REVIEW_COLUMN.fullmatch(key):
            measure = typed_count(name) or plain(name)
            new = f"clinician_{measure}" if _measure(name) else f"table_{name}"
            while normalise_name(new) in taken:
                new = f"table_{new}"
        names[name] = new
    return [
        {**row, **{new: _as_written((cells or {}).get(old, "")) for old, new in names.items()}}
        | LAST_COLUMNS
        for row, cells in zip_longest(rows, kept)
    ]


def _followed_cells(point: TimePoint) -> dict[str, object]:
    earlier = dict.fromkeys(p.earlier for p in point.followed.values() if p.earlier is not None)
    return {
        SAME_SKIN: point.count_same_skin,
        **{count_column(state): point.states.get(state) for state in STATES},
        "followed_from": SEVERAL.join(earlier),
    }


def _side_cell(course: Course) -> dict[str, str]:
    return {} if course.side is None else {"side": course.side}


def user_cells_by_visit(courses: Sequence[Course], remarks: Remarks) -> list[dict[str, str]]:
    """Join the cells of each visit's rows. Where they differ between views, counts are added and
    scores are averaged. Anything else is listed."""
    visits = [point.visit.entries for course in courses for point in course.points]
    joined: list[dict[str, str]] = [{} for _ in visits]
    for name in visits[0][0].columns:
        kind = measure_kind(usual_measure(name) or name)
        rated = [[t[0] for t in _rated(rows, name).values()] if kind else rows for rows in visits]
        cells = [_listed(some or rows, name) for some, rows in zip(rated, visits, strict=True)]
        # A count that never differs within a visit is the visit's own, written on each row.
        if kind in ("count", "score") and any(SEVERAL in text for text in cells):
            gaps: list[Place] = []
            cells = [text for course in courses for text in _totals(course, name, kind, gaps)]
            if gaps:
                remarks.add(
                    "notice",
                    f"`{name}` is given for only some of the visit's views. visits.csv joins the "
                    "views that usually have it for that subject, and is empty where one of those "
                    "lacks it. If a view has no lesions, write 0.",
                    at=gaps,
                )
        for row, text in zip(joined, cells, strict=True):
            row[name] = text
    return joined


def _rated(entries: Sequence[ListedPhoto], name: str) -> dict[ViewKey, list[ListedPhoto]]:
    """Return each view's takes that have a value in a column, whatever the model made of them."""
    return by_view(entry for entry in entries if is_given(entry.columns[name]))


def _listed(entries: Sequence[ListedPhoto], name: str) -> str:
    written = [entry.columns[name] for entry in entries if entry.columns[name]]
    distinct = {plain(text): text for text in filter(is_given, written)}
    return SEVERAL.join(distinct.values() or written[:1])


def _totals(course: Course, name: str, kind: str, gaps: list[Place]) -> Iterator[str]:
    """Yield each visit's count or score over the same views, and add the odd rows to `gaps`."""
    visits = {point.visit.visit: point.visit.entries for point in course.points}
    rated = {visit: views for visit, rows in visits.items() if (views := _rated(rows, name))}
    usual = usual_views(rated, course.timeline.baseline)
    for visit, rows in visits.items():
        views = rated.get(visit, {})
        used = [views[view][0] for view in usual if view in views]
        is_comparable = len(used) == len(usual) and all(v.name or v in usual for v in views)
        if views and not (is_comparable and len(used) == len(by_view(rows))):
            gaps += [entry.where for entry in rows if entry not in used] or [rows[0].where]
        texts = list({entry.where: entry.columns[name] for entry in used}.values())
        numbers = [n for text in texts if (n := decimal_number(text)) is not None]
        if not (used and is_comparable):
            yield ""
        elif len(numbers) < len(texts) or min(numbers) < 0:
            yield SEVERAL.join(texts)  # a sum would hide it from `endpoints`
        else:
            yield f"{sum(numbers) if kind == 'count' else fmean(numbers):g}"


def _measure(name: str) -> str | None:
    """Say which of the model's answers a column of this name would be taken for."""
    key = normalise_name(name)
    if key in ("grade", "score"):
        return key
    first = key.partition(" ")[0]
    return "count" if first == "count" or (typed_count(key) and first != "clinician") else None


def _as_written(text: str) -> object:
    """A negative number is no formula, so it needs no apostrophe before it."""
    number = decimal_number(text) if text.startswith("-") and "," not in text else None
    return text if number is None else int(number) if text[1:].isdecimal() else number


def _grade_change(before: Grade, after: Grade, names: Sequence[str]) -> int:
    return names.index(after.grade or "") - names.index(before.grade or "")


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 6)
