"""A study's table, with a row for each visit: visits.csv, or any other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from acnegrade.cohorts.listing import Remarks
from acnegrade.cohorts.withdrawn import refuse_subject
from acnegrade.config.jobs import Withdrawn
from acnegrade.dtypes import Floats
from acnegrade.errors import UserError, raise_all
from acnegrade.scale import Scale
from acnegrade.sheets.ids import doubts_about, read_ids
from acnegrade.sheets.redcap import with_record_values
from acnegrade.sheets.selection import Condition, chosen_rows
from acnegrade.sheets.sheet import Row, Sheet, read_sheet
from acnegrade.sheets.skipping import passed_over, without_totals
from acnegrade.sheets.text import identifier, is_given, plain, whole_number
from acnegrade.store.records import check_stamp
from acnegrade.treatment.measures import (
    KINDS,
    OTHER_VIEWS,
    SEVERAL,
    measure_kind,
    read_measures,
    unread_numbers,
    usual_columns,
)
from acnegrade.treatment.timeline import UNSTATED, Seen, Timing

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
    where: str
    subject: str
    arm: str


@dataclass(frozen=True)
class VisitSheet:
    rows: list[Seen]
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
        Seen(row.where, who or "", when or row.get(date), row.get(date))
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
    path: Path, request: Request, seen: Sequence[Seen], remarks: Remarks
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
