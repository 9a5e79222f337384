"""A study's table with a row for each visit, and the columns that hold what was measured."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from acnegrade.cohorts.grades import GradeReader, parse_grade_number
from acnegrade.cohorts.listing import Remarks
from acnegrade.cohorts.timeline import UNSTATED, Timing, VisitRow
from acnegrade.cohorts.withdrawn import refuse_subject
from acnegrade.dtypes import Floats
from acnegrade.errors import Place, UserError, raise_all, some
from acnegrade.jobs import Withdrawn
from acnegrade.scale import Scale
from acnegrade.settings import with_shipped
from acnegrade.store.records import check_stamp
from acnegrade.store.sheet import (
    Condition,
    Row,
    Sheet,
    chosen_rows,
    passed_over,
    read_sheet,
    with_record_values,
    without_totals,
)
from acnegrade.store.sheet_columns import doubts_about, read_ids
from acnegrade.text import decimal_number, identifier, is_given, normalise_name, plain, whole_number

# MERGED treatment.measures: The columns that hold what was measured at a visit, and their values.

CLINICIAN = "clinician_"
MEASURE = re.compile(r"(?:clinician )?(grade|score|count(?= .|$))(?:(?<=count) .+)?")
LESIONS = (
    r"(?:non ?)?inflammatory|(?:open |closed )?comedo(?:ne)?s?|(?:papul|pustul|nodul)es?|cysts?"
)
TYPED_COUNT = re.compile(rf"(clinician )?({LESIONS})(?: lesions?)?(?: counts?)?")
OTHER_NAMES = {"iga": "grade", "clinician iga": "clinician_grade"}
OTHER_NAMES |= dict.fromkeys(["lesion count", "total count", "total lesions"], "count")
KINDS = ("count", "score", "grade")
SEVERAL = "; "  # between the cells of a visit's rows, in visits.csv
OTHER_VIEWS = {"missing_view", "extra_view"}  # flags of a visit whose counts are not comparable


def measure_kind(name: str) -> str | None:
    """One of `KINDS`, as for `count_papule` or `clinician_grade`. None for any other column."""
    match = MEASURE.fullmatch(normalise_name(name))
    return match[1] if match else None


def typed_count(name: str) -> str | None:
    """Our name for a column such as `Inflammatory lesions`."""
    match = TYPED_COUNT.fullmatch(normalise_name(name))
    return f"{match[1] or ''}count {match[2]}".replace(" ", "_") if match else None


def usual_columns(sheet: Sheet, stated: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """The measures that go by a name of the field's, unless they also go by ours."""
    taken = {normalise_name(name) for names in stated.values() for name in names}
    found = ((typed_count(n) or OTHER_NAMES.get(key), key, n) for key, n in sheet.columns.items())
    return {ours: [n] for ours, key, n in found if ours and ours not in sheet and key not in taken}


def unread_numbers(
    sheet: Sheet, rows: Sequence[Row], keys: Sequence[str], own: Mapping[str, Sequence[str]]
) -> list[str]:
    """A notice of the columns that may be measures under another name."""
    used = {normalise_name(name) for names in (keys, *own.values()) for name in names}
    others = (
        name for key, name in sheet.columns.items() if key not in used and not measure_kind(key)
    )
    unread = [f"`{n}`" for n in others if any(decimal_number(row[n]) for row in rows[:20])]
    remedy = "To analyse one, add --column count_NAME=COLUMN or --column score=COLUMN."
    return [f"{sheet.path}: the numbers under {some(unread)} are not used. {remedy}"] * bool(unread)


def read_measures(
    sheet: Sheet,
    rows: Sequence[Row],
    own: Mapping[str, Sequence[str]],
    scale: Scale | None,
    first_grade: int | None,
    remarks: Remarks,
) -> tuple[dict[str, Floats], Scale | None]:
    """Each measure's value in each row, or NaN. Grades count from 0, and come last."""
    named = {normalise_name(name) for names in own.values() for name in names}
    columns = {key.replace(" ", "_"): [n] for key, n in sheet.columns.items() if key not in named}
    cells = {
        name: [[row[column] for column in parts] for row in rows]
        for name, parts in {**columns, **own}.items()
        if measure_kind(name) and any(is_given(row[column]) for row in rows for column in parts)
    }
    graded = [texts for name in cells if measure_kind(name) == "grade" for texts in cells[name]]
    grades = {part for texts in graded for part in texts[0].split(SEVERAL)}
    scale = (scale or _infer_scale(sheet, grades)) if grades else None
    reader = GradeReader(scale, first_grade, grades, sheet.path, remarks) if scale else None
    measures = {}
    for name in sorted(
        cells, key=lambda n: (KINDS.index(measure_kind(n) or ""), CLINICIAN in n, n)
    ):
        values, kind, read = np.full(len(rows), np.nan), measure_kind(name), {}
        for place, texts in enumerate(map(tuple, cells[name])):
            try:
                if texts not in read:
                    read[texts] = (
                        _grade(texts[0], reader)
                        if reader and kind == "grade"
                        else _number(texts, kind)
                    )
                values[place] = read[texts]
            except ValueError as error:
                remarks.problems.append(f"{rows[place].where}, `{name}`: {error}")
        measures[name] = values
    if any(SEVERAL in texts[0] for texts in graded):
        remarks.notices.append("Where a visit's photos have different grades, the highest is used.")
    return measures, scale


def _grade(text: str, reader: GradeReader) -> float:
    grades = [reader.read(part) for part in text.split(SEVERAL)]
    return max((grade for grade in grades if grade is not None), default=np.nan)


def _number(texts: Sequence[str], kind: str | None) -> float:
    """The mean of several raters, and of the scores of a visit's photos."""
    texts = SEVERAL.join(texts).split(SEVERAL) if kind == "score" else texts
    numbers = []
    for text in filter(is_given, texts):
        number = decimal_number(text)
        if number is None or abs(number) > 1e9 or (kind == "count" and number < 0):
            raise ValueError(f"`{text}` is no {kind}. If it is unknown, leave the cell empty.")
        if kind == "count" and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
            raise ValueError(f"`{text}` could be in thousands. Write it without the separator.")
        numbers.append(number)
    return fmean(numbers) if numbers else np.nan


def _infer_scale(sheet: Sheet, grades: set[str]) -> Scale:
    """The one that visits.csv has probabilities for, or the only shipped one with these names."""
    ours = tuple(name[2:] for name in sheet.columns.values() if name.startswith("p_"))
    if "format_version" in sheet and len(ours) > 1:
        return Scale(grades=ours)
    words = {
        normalise_name(text)
        for text in grades
        if is_given(text) and parse_grade_number(text) is None
    }
    scales = [Scale(**fields) for fields in with_shipped()["scales"].values()]
    fitting = [scale for scale in scales if words <= set(map(normalise_name, scale.grades))]
    if len(fitting) != 1:
        raise UserError(f"{sheet.path}: say which scale its grades are on, as in --scale iga.")
    return fitting[0]


# MERGED treatment.visit_sheet: A study's table, with a row for each visit: visits.csv, or any other.

KEYS = ("subject", "visit", "date", "arm")


@dataclass(frozen=True)
class Request:
    """What the user has said about a table and its study."""

    table: Path
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # their names for ours
    conditions: Sequence[Condition] = ()
    scale: Scale | None = None
    first_grade: int | None = None
    timing: Timing = UNSTATED
    control: str | None = None
    arms: Path | None = None  # a table of subjects and their arms
    on_off: bool = False
    keep_deferred: bool = False
    at: str | None = None  # the primary visit
    withdrawn: Withdrawn | None = None

    def column(self, key: str) -> str:
        return self.columns.get(key, [key])[0]


class Allocation(NamedTuple):
    where: Place
    subject: str
    arm: str


@dataclass(frozen=True)
class VisitSheet:
    rows: list[VisitRow]
    arms: list[Allocation]  # one for each row that states an arm
    measures: dict[str, Floats]  # for each row
    doubts: list[str]  # for each row: deferred, other_views or nothing
    scale: Scale | None
    synthetic: bool

    def doubt(self, row: int, measure: str) -> str:
        """The model's doubts are not the clinician's, who may also have seen the whole face."""
        spared = {
            "deferred": measure.startswith("clinician"),
            "other_views": measure == "clinician_grade",
        }
        return "" if spared.get(self.doubts[row]) else self.doubts[row]


def read_visit_sheet(request: Request, notices: list[str]) -> VisitSheet:
    subject, visit, date, arm = map(request.column, KEYS)
    declared = [(key, name) for key, names in request.columns.items() for name in names]
    sheet = read_sheet(request.table, [subject, visit, date, arm, *KINDS, *dict(declared).values()])
    needed = [*declared, ("subject", subject), *[("visit", visit)] * (date not in sheet)]
    for key, name in [*needed, ("arm", arm)]:
        if key != "arm" or (not request.arms and (request.control or "arm" in request.columns)):
            sheet.require(name, f" Say which it is: --column {key}=NAME.")
    if twice := [name for name in sheet.repeated if measure_kind(name)]:
        raise UserError(f"{sheet.path}: has two columns named `{twice[0]}`. Rename one.")
    remarks = Remarks(notices=notices)
    rows = chosen_rows(sheet, _data_rows(sheet, request, remarks), request.conditions, notices)
    if is_ours := "format_version" in sheet:
        version = whole_number(rows[0]["format_version"])
        check_stamp(sheet.path, "grades", {"format": "grades", "format_version": version})
        if "image" in sheet:
            raise UserError(
                f"{sheet.path}: has a row for each photo. Give the visits.csv beside it."
            )
    subjects, visits = read_ids(rows, subject), read_ids(rows, visit if visit in sheet else date)
    notices += [f"{sheet.path}: {doubt}" for doubt in doubts_about(subjects)]
    seen = [
        VisitRow(row.where, who or "", when or row.get(date), row.get(date))
        for row, who, when in zip(rows, subjects, visits, strict=True)
    ]
    for listed in seen:
        refuse_subject(request.withdrawn, listed.subject, None, listed.where)
    remarks.problems += [f"{row.where}: has no subject." for row in seen if not row.subject]
    remarks.problems += [f"{row.where}: has no visit." for row in seen if not is_given(row.visit)]
    if "view" in sheet and len({(row.subject, row.visit) for row in seen}) < len(seen):
        raise UserError(
            f"{sheet.path}: has a row for each view, and needs one for each visit. Choose a view, "
            "as in --where view=left, or give the visits.csv that `acnegrade grade` writes."
        )
    columns = {**({} if is_ours else usual_columns(sheet, request.columns)), **request.columns}
    measures, scale = read_measures(
        sheet, rows, columns, request.scale, request.first_grade, remarks
    )
    if not is_ours:
        notices += unread_numbers(sheet, rows, [subject, visit, date, arm], columns)
    if not measures:
        remarks.problems.append(
            f"{sheet.path}: has no values under `grade`, `count` or `score`. Say which column "
            "holds them, as in --column score=NAME."
        )
    arms = [
        Allocation(row.where, entry.subject, identifier(name))
        for row, entry in zip(rows, seen, strict=True)
        for name in (row[arm].split(SEVERAL) if is_ours else [row[arm]])
        if _is_arm(name)
    ]
    arms += _allocated(request.arms, request, seen, remarks) if request.arms else []
    raise_all(remarks.problems)
    flags = [set(row.get("flags").split(SEVERAL)) for row in rows]
    doubts = [
        "other_views"
        if raised & OTHER_VIEWS
        else "deferred" * (plain(row.get("status")) == "deferred" and not request.keep_deferred)
        for row, raised in zip(rows, flags, strict=True)
    ]
    spellings: dict[str, str] = {}
    arms = [given._replace(arm=spellings.setdefault(plain(given.arm), given.arm)) for given in arms]
    return VisitSheet(seen, arms, measures, doubts, scale, any("synthetic" in f for f in flags))


def _is_arm(text: str) -> bool:
    return is_given(text) or plain(text) == "none"


def _data_rows(sheet: Sheet, request: Request, remarks: Remarks) -> list[Row]:
    visit, date = request.column("visit"), request.column("date")

    def is_visit(row: Row) -> bool:
        return is_given(row.get(visit)) or is_given(row.get(date))

    remarks.notices += sheet.notices
    rows = without_totals(sheet.rows, request.column("subject"), is_visit, remarks.notices)
    notes = {r.number: r for r in rows if sum(map(bool, r.cells.values())) == 1 and not is_visit(r)}
    remarks.notices += passed_over(list(notes.values()), "with only one cell filled")
    if not (rows := [row for row in rows if row.number not in notes]):
        raise UserError(f"{sheet.path}: has no rows under its header.")
    remarks.problems += [
        f"{row.where}: has more cells than the header. Quote its text."
        for row in rows
        if row.overflows
    ]
    return with_record_values(sheet, rows, but=[visit, date, *filter(measure_kind, sheet.columns)])


def _allocated(
    path: Path, request: Request, seen: Sequence[VisitRow], remarks: Remarks
) -> list[Allocation]:
    """The list of who was given what, which a blinded study keeps apart from its photos."""
    sheet = read_sheet(path, ["subject", request.column("subject"), request.column("arm")])
    subject, arm = (key if key in sheet else request.column(key) for key in ("subject", "arm"))
    for key, name in {"subject": subject, "arm": arm}.items():
        sheet.require(name, f" Name the column `{key}`.")
    remarks.notices += sheet.notices
    known = {plain(row.subject): row.subject for row in seen}
    listed = list(zip(sheet.rows, read_ids(sheet.rows, subject), strict=True))
    lacking = {row.number: row for row, name in listed if not (name and _is_arm(row[arm]))}
    remarks.notices += passed_over(list(lacking.values()), "with no subject or no arm")
    return [
        Allocation(row.where, known.get(plain(name), name), identifier(row[arm]))
        for row, name in listed
        if name and row.number not in lacking
    ]
