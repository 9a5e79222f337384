"""A study's table with a row for each visit, and the columns that hold what was measured."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import numpy as np

from acnegrade.cohorts.arms import arms_differ_by_side, is_arm
from acnegrade.cohorts.grades import GradeReader, grade_names, parse_grade_number
from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.ids import id_key
from acnegrade.cohorts.labelled_table import (
    Condition,
    LabelledRow,
    LabelledTable,
    RowFilter,
)
from acnegrade.cohorts.missing_codes import refuse_coded_arms, refuse_codes
from acnegrade.cohorts.timeline import UNSTATED, Timing, VisitRow
from acnegrade.dtypes import Floats
from acnegrade.errors import Place, Remarks, UserError, raise_all, some
from acnegrade.jobs import Withdrawn
from acnegrade.longitudinal.arms_table import ArmsTable
from acnegrade.longitudinal.measures import (
    CLINICIAN,
    KINDS,
    REVIEWED,
    SAME_SKIN,
    measure_kind,
    names_iga,
    usual_measure,
)
from acnegrade.longitudinal.provenance import describe_edits, describe_review, read_bundles
from acnegrade.longitudinal.side_columns import melt_sides
from acnegrade.longitudinal.visit_table import (
    Visits,
    open_visit_table,
    read_visits,
    spread_subject_cells,
    visit_unit,
)
from acnegrade.scale import Scale
from acnegrade.settings import shipped_scales
from acnegrade.store.frames import TableSource
from acnegrade.store.records import Record, check_format
from acnegrade.store.sheet import Row, Sheet
from acnegrade.text import decimal_number, identifier, is_given, normalise_name, plain, whole_number

KEYS = ("subject", "visit", "date", "arm", "side")
SEVERAL = "; "  # between the cells of a visit's rows, in visits.csv
SIDED_ID = re.compile(r"(.*\d)[\W_]*(l|r|left|right)\)?", re.IGNORECASE)
# The flags of a visit whose counts are not comparable.
OTHER_VIEWS = {"missing_view", "extra_view", "counted_otherwise"}


@dataclass(frozen=True)
class EndpointRequest:
    """What the user has said about a table and its study."""

    table: TableSource
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # their names for ours
    conditions: Sequence[Condition] = ()
    scale: Scale | None = None
    first_grade: int | None = None
    timing: Timing = UNSTATED
    control: str | None = None
    arms: TableSource | None = None  # a table of subjects and their arms
    real: Sequence[float] = ()  # values that are no codes for "missing"
    on_off: bool = False
    keep_deferred: bool = False
    at: str | None = None  # the primary visit
    withdrawn: Withdrawn | None = None
    adjust: Sequence[str] = ()  # the covariates' columns
    primary: Sequence[str] = ()  # the measures of the co-primary endpoints
    effect: str | None = None  # that the next trial should find
    power: float = 0.9


class Allocation(NamedTuple):
    """The arm that one row gives to a subject."""

    where: Place
    subject: str
    arm: str
    side: str = ""


class CovariateCell(NamedTuple):
    where: Place
    subject: str
    text: str


@dataclass(frozen=True)
class VisitSheet:
    rows: list[VisitRow]
    arms: list[Allocation]  # one for each row that states an arm
    measures: dict[str, Floats]  # for each row
    doubts: list[str]  # for each row: deferred, other_views or nothing
    scale: Scale | None
    synthetic: bool
    bundles: list[str]  # that the table names
    covariates: dict[str, list[CovariateCell]]  # by column
    sides: list[str]  # for each row of a split-face trial, and otherwise empty
    baseline: str | None = None  # the visit that the table flags as that
    unit: str = ""  # of the visits that are bare numbers
    reviewed_doubts: Sequence[str] = ()  # those that are left after review
    review: Record | None = None  # how many photos were reviewed and changed
    edits: str = ""  # what was edited by hand in a table that `grade` wrote

    def doubt(self, row: int, measure: str) -> str:
        """Return why a value is in doubt, if it is.

        The model's doubts are not the clinician's. But a visits.csv that names no bundle is old
        enough to add up the clinician's counts of whichever views a visit had.
        """
        doubt = (self.reviewed_doubts if measure.startswith(REVIEWED) else self.doubts)[row]
        is_comparable = doubt != "other_views" or self.bundles or measure == "clinician_grade"
        return "" if measure.startswith("clinician") and is_comparable else doubt


def read_visit_sheet(request: EndpointRequest, remarks: Remarks) -> VisitSheet:
    """Read visits.csv or any other table of visits, and stop at its problems."""
    read, listed_rows = _read_tables(request, remarks)
    table, labelled = read.table, read.rows
    sheet, date, arm = table.sheet, table.column("date"), table.column("arm")
    rows = [entry.row for entry in labelled]
    if is_ours := "format_version" in sheet:
        version = whole_number(rows[0]["format_version"])
        check_format(sheet.path, "grades", {"format": "grades", "format_version": version})
        if "image" in sheet:
            raise UserError(
                f"{sheet.path}: has a row for each photo. Give the visits.csv beside it."
            )
    own = {**({} if is_ours else _usual_measures(table)), **read.declared}
    measures, scale = _read_measures(sheet, rows, own, request, remarks)
    visits = [
        VisitRow(
            row.where,
            subject or "",
            visit or row.get(date),
            row.get(date),
            decimal_number(row.get(table.column("day"))),
            frozenset((name, v[n]) for name, v in measures.items() if not np.isnan(v[n])),
        )
        for n, (row, subject, visit, _) in enumerate(labelled)
    ]
    _note_unread_numbers(table, rows, own, request.adjust, remarks)
    side = table.column("side") if table.has("side") else "view"
    by_subject = [(entry.row, entry.subject or "") for entry in (*labelled, *read.spare)]
    arms = [
        Allocation(row.where, subject, identifier(name), row.get(side))
        for row, subject in by_subject
        for name in (row[arm].split(SEVERAL) if is_ours else [row[arm]])
        if is_arm(name)
    ]
    allocated = _listed_allocations(listed_rows, (subject for _, subject in by_subject), side)
    arms += (listed := [given for _, given in allocated])
    by_subject += [(row, given.subject) for row, given in allocated]
    # All rows tell the design, since --where may have chosen one side of a split face.
    unchosen = (
        Allocation(row.where, row.get(table.column("subject")), row.get(arm), row.get(side))
        for row in sheet.rows
    )
    sides = [row.get(side) for row in rows] if _is_split_face([*unchosen, *listed]) else []
    _check_visits(visits, remarks)
    if not sides:
        _refuse_sides(table, labelled, side, chain(*own.values()))
        _refuse_sided_ids(arms)
    elif not (is_ours or any(sides)):
        sheet.require("side", " The arms are by side. Say which it is: --column side=NAME.")
    covariates = {name: _read_covariate(name, by_subject, sheet) for name in request.adjust}
    _refuse_summed_sides(rows, arm, side if sides else None, remarks)
    bundles = read_bundles(rows, measures, remarks)
    if is_ours and not bundles:
        remarks.add(
            "notice",
            f"{sheet.path}: names no bundle, so nothing shows that one graded all its visits. "
            "Grade the photos again to record it.",
        )
    refuse_coded_arms(((given.where, given.arm) for given in arms), request.real, remarks)
    raise_all(remarks.problems)

    def doubt(row: Row, prefix: str = "") -> str:
        status, flags = (row.get(_source(row, prefix + name)) for name in ("status", "flags"))
        if OTHER_VIEWS.intersection(flags.split(SEVERAL)):
            return "other_views"
        return "deferred" * (plain(status) == "deferred" and not request.keep_deferred)

    arms = _with_one_spelling(arms, remarks)
    synthetic = any("synthetic" in row.get("flags").split(SEVERAL) for row in rows)
    return VisitSheet(
        visits,
        arms,
        measures,
        [doubt(row) for row in rows],
        scale,
        synthetic,
        bundles,
        covariates,
        sides,
        read.baseline,
        visit_unit(table),
        [doubt(row, REVIEWED) for row in rows],
        describe_review(request.table, rows),
        describe_edits(request.table, rows),
    )


def _source(row: Row, column: str) -> str:
    """Return the column to read. In a visit that nobody reviewed, the model's value stands."""
    is_models = column.startswith(REVIEWED) and row.get("photos_reviewed") in ("0", "0.0")
    is_models = is_models and not is_given(row.get(column))  # a baseline's review can set it
    return column.removeprefix(REVIEWED) if is_models else column


def _read_tables(
    request: EndpointRequest, remarks: Remarks
) -> tuple[Visits, list[tuple[Row, str]]]:
    """Return what --where keeps of the visits, and of the table of arms."""
    conditions, timing, is_blind = request.conditions, request.timing, bool(request.arms)
    table = open_visit_table(
        request.table, request.columns, request.scale, timing.order, is_blind, remarks
    )
    if request.control and not is_blind:
        table.require("arm")
    table = spread_subject_cells(table, conditions)
    if request.arms:
        arms = ArmsTable.read(request.arms, table.column("subject"), table.column("arm"), remarks)
        arms.check_ids(table, conditions)
        if "side" in arms.sheet and len(arms.named) < len(arms.rows):
            table = melt_sides(table, request.columns, remarks, is_split_face=True)
        table = arms.lend_columns(table, conditions)
        conditions = arms.conditions_on_visits(table, conditions)
    wanted = RowFilter(request.withdrawn, conditions)
    visits = read_visits(table, request.columns, wanted, not timing.baseline, remarks)
    return visits, arms.chosen(table, request.conditions, remarks) if request.arms else []


def _refuse_summed_sides(rows: Sequence[Row], arm: str, side: str | None, remarks: Remarks) -> None:
    """Name the rows of visits.csv that span two arms or, in a split-face trial, no one `side`."""
    if summed := [
        row.where
        for row in rows
        if SEVERAL in row.get("views")
        and (SEVERAL in row[arm] or (side and SEVERAL in (row.get(side) or row["views"])))
    ]:
        problem = (
            "adds up views that are in different arms. Mend the arm in the table of photos or, for "
            "a split-face trial, grade them again with --split-face."
        )
        remarks.add("problem", problem, at=summed)


def _is_split_face(allocations: Iterable[Allocation]) -> bool:
    return arms_differ_by_side((plain(a.subject), a.side, a.arm) for a in allocations)


def _read_covariate(
    name: str, rows: Sequence[tuple[Row, str]], sheet: Sheet
) -> list[CovariateCell]:
    """Gather a column's cells from the table of visits and from the table of arms."""
    cells = [CovariateCell(row.place(name), subject, row[name]) for row, subject in rows]
    if not (cells := [cell for cell in cells if is_given(cell.text)]):
        sheet.require(name, " --adjust names it.")
        raise UserError(f"{sheet.path}: `{name}`, which --adjust names, is empty.")
    return cells


def _check_visits(visits: Sequence[VisitRow], remarks: Remarks) -> None:
    for row in visits:
        if not row.subject:
            remarks.add("problem", "has no subject.", at=row.where)
        if not is_given(row.visit):
            remarks.add("problem", "has no visit.", at=row.where)


def _refuse_sides(
    table: LabelledTable, rows: Sequence[LabelledRow], side: str, measures: Iterable[str]
) -> None:
    """Stop if a visit has rows for its views, sides, arms or raters, and is no known split face."""
    sheet, arm = table.sheet, table.column("arm")
    visits = group_by(rows, lambda e: (e.subject, e.visit or e.row.get(table.column("date"))))

    def is_split_by(column: str) -> bool:
        split = sum(len({plain(e.row.get(column)) for e in own} - {""}) > 1 for own in visits)
        return 2 * split > len(visits)

    if is_split_by(arm):
        raise UserError(
            f"{sheet.path}: its subjects have two treatments at one visit. If it is a split-face "
            "trial, say which column tells the sides apart, with --column side=NAME or, if none "
            f"does, --column side={shlex.quote(arm)}. Otherwise give each visit its own name."
        )
    if side != "view" and is_split_by(side):
        raise UserError(
            f"{sheet.path}: has a row for each `{side}`, but no arms that differ between them. If "
            "it is a split-face trial, name the column of the treatments, with --column arm=NAME, "
            "or give --arms. Otherwise give it one row for each visit, as --where can."
        )
    if "view" in sheet and len(visits) < len(rows):
        raise UserError(
            f"{sheet.path}: has a row for each view, and needs one for each visit. Choose a view, "
            "as in --where view=left, or give the visits.csv that `acnegrade grade` writes."
        )
    visits = group_by(rows, lambda e: (e.subject, e.visit, e.row.get(table.column("date"))))
    for name in table.other_columns(measures) if len(visits) < len(rows) else ():
        values = list(dict.fromkeys(filter(None, (entry.row.get(name) for entry in rows))))
        if len(values) < len(visits) and not measure_kind(name) and is_split_by(name):
            raise UserError(
                f"{sheet.path}: has a row for each `{name}`, and needs one for each visit. Choose "
                f"one, as in --where {shlex.quote(f'{name}={values[0]}')}, or give each a column."
            )


def _refuse_sided_ids(arms: Sequence[Allocation]) -> None:
    """Stop if ids such as `P01-L` and `P01-R` would make two subjects of one face."""
    ids = ((given, SIDED_ID.fullmatch(given.subject)) for given in arms)
    sided = [given._replace(subject=found[1], side=found[2]) for given, found in ids if found]
    if 2 * len(sided) > len(arms) and _is_split_face(sided):
        raise UserError(
            f"{sided[0].where}: its ids seem to name the sides of a face, which are compared "
            f"within each subject. Give both sides one id, such as `{sided[0].subject}`, and add a "
            "column `side`."
        )


def _with_one_spelling(arms: list[Allocation], remarks: Remarks) -> list[Allocation]:
    """Arms that differ in case are one. Any that only look alike, as `Active.` does, are named."""
    spellings: dict[str, str] = {}
    arms = [given._replace(arm=spellings.setdefault(plain(given.arm), given.arm)) for given in arms]
    first: dict[str, str] = {}
    for where, _, arm, _ in {given.arm: given for given in arms}.values():
        bare = plain(unicodedata.normalize("NFKC", arm)).rstrip(".,;")
        if (other := first.setdefault(bare, arm)) != arm:
            notice = f"the arm `{arm}` looks like `{other}`, but counts as another."
            remarks.add("notice", notice, at=where)
    return arms


def _listed_allocations(
    rows: Iterable[tuple[Row, str]], came: Iterable[str], side: str
) -> list[tuple[Row, Allocation]]:
    """Spell the subjects of the table of arms as the table of visits does."""
    known = {id_key(subject): subject for subject in came}
    return [
        (
            row,
            Allocation(
                row.where,
                known.get(id_key(name), name),
                identifier(row["arm"]),
                row.get("side") or row.get(side) or row.get("view"),
            ),
        )
        for row, name in rows
    ]


def _usual_measures(table: LabelledTable) -> dict[str, list[str]]:
    """Find the measures that go by a name of the field's, unless they also go by ours."""
    others = table.other_columns()
    ours = {name: usual_measure(name) for name in others}
    return {key: [name] for name, key in ours.items() if key and key not in table.sheet}


def _note_unread_numbers(
    table: LabelledTable,
    rows: Sequence[Row],
    own: Mapping[str, Sequence[str]],
    adjust: Sequence[str],
    remarks: Remarks,
) -> None:
    """Name the columns that may be measures under another name."""
    others = [
        name for name in table.other_columns(chain(adjust, *own.values())) if not measure_kind(name)
    ]
    moved = {key for row in rows for key in row.origins or ()}
    if parameters := [name for name in others if normalise_name(name) in moved]:
        remarks.add(
            "notice",
            f"{table.sheet.path}: these parameters are not analysed: {some(parameters, most=12)}. "
            "To analyse one, add --column count_NAME=CODE or --column score=CODE.",
        )
    others = [name for name in others if name not in parameters]
    if "format_version" in table.sheet:  # of visits.csv, only those from the table of photos
        others = [name for name in others if usual_measure(name)]
    else:
        others = [name for name in others if any(decimal_number(row[name]) for row in rows[:20])]
    if unread := [f"`{name}`" for name in others]:
        remarks.add(
            "notice",
            f"{table.sheet.path}: the numbers under {some(unread)} are not used. To analyse one, "
            "add --column count_NAME=COLUMN or --column score=COLUMN.",
        )


def _read_measures(
    sheet: Sheet,
    rows: Sequence[Row],
    own: Mapping[str, Sequence[str]],
    request: EndpointRequest,
    remarks: Remarks,
) -> tuple[dict[str, Floats], Scale | None]:
    """Return each measure's value in each row, or NaN. Grades count from 0, and come last."""
    named = {normalise_name(name) for names in own.values() for name in names}
    columns = {key.replace(" ", "_"): [n] for key, n in sheet.columns.items() if key not in named}
    is_reviewed = any(whole_number(row.get("photos_reviewed")) for row in rows)
    columns = {n: c for n, c in columns.items() if is_reviewed or not n.startswith(REVIEWED)}
    sources = {**columns, **own}
    cells = {
        name: [tuple(row[_source(row, column)] for column in parts) for row in rows]
        for name, parts in sources.items()
        if measure_kind(name)
    }
    cells = {name: texts for name, texts in cells.items() if any(map(is_given, chain(*texts)))}
    if not cells:
        moved = dict.fromkeys(key for row in rows for key in row.origins or () if key not in KEYS)
        options = [f"--column count={shlex.quote(sheet.columns[key])}" for key in moved]
        remarks.add(
            "problem",
            f"{sheet.path}: has no values under `grade`, `count` or `score`. Say which column "
            f"holds them, as in {' or '.join(options[:5]) or '--column score=NAME'}.",
        )
    graded = {texts[0] for name in cells if measure_kind(name) == "grade" for texts in cells[name]}
    grades = {part for text in graded for part in text.split(SEVERAL)}
    is_iga = all(names_iga(sources[name][0]) for name in cells if measure_kind(name) == "grade")
    scale = (request.scale or _infer_scale(sheet, grades, is_iga)) if grades else None
    reader = scale and GradeReader(scale, request.first_grade, grades, sheet.path, remarks)

    @cache
    def read(texts: tuple[str, ...], kind: str | None) -> float:
        is_grade = kind == "grade"
        return (
            _highest_grade(texts[0], reader) if reader and is_grade else _mean_number(texts, kind)
        )

    measures = {}
    for name in sorted(cells, key=_order):
        measures[name], kind = np.full(len(rows), np.nan), measure_kind(name)
        for place, texts in enumerate(cells[name]):
            try:
                measures[name][place] = read(texts, kind)
            except ValueError as error:
                column = name if sources[name][1:] else sources[name][0]
                remarks.add("problem", str(error), at=rows[place].place(column))
        # A scale bounds the grades, and our model writes no codes.
        if kind != "grade" and (CLINICIAN in name or "format_version" not in sheet):
            for column in sources[name]:
                found = ((row.place(column), t) for row in rows for t in row[column].split(SEVERAL))
                refuse_codes(found, kind or "", request.real, remarks)
    if any(SEVERAL in text for text in graded):
        remarks.add("notice", "Where a visit's photos have different grades, the highest is used.")
    return measures, scale


def _order(name: str) -> tuple[object, ...]:
    """The first count leads a trial's result: the readers', or else that on the same skin."""
    kind = KINDS.index(measure_kind(name) or "")
    return kind, CLINICIAN in name, REVIEWED not in name, not name.endswith(SAME_SKIN), name


def _highest_grade(text: str, reader: GradeReader) -> float:
    grades = [reader.read(part) for part in text.split(SEVERAL)]
    return max((grade for grade in grades if grade is not None), default=np.nan)


def _mean_number(texts: Sequence[str], kind: str | None) -> float:
    """Return the mean of several raters, or of the scores of a visit's photos."""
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


def _infer_scale(sheet: Sheet, grades: set[str], is_iga: bool) -> Scale:
    """Find the scale of the probabilities in visits.csv, or the shipped one with these names."""
    ours = tuple(name[2:] for name in sheet.columns.values() if name.startswith("p_"))
    if "format_version" in sheet and len(ours) > 1:
        return Scale(grades=ours)
    words = {
        text: normalise_name(text)
        for text in sorted(grades)
        if is_given(text) and parse_grade_number(text) is None and decimal_number(text) is None
    }
    unknown = {
        scale: [f"`{text}`" for text, word in words.items() if word not in grade_names([scale])]
        for scale in shipped_scales().values()
    }
    fitting = [scale for scale in unknown if not unknown[scale]]
    iga = shipped_scales()["iga"]
    # Some trials' IGA has a sixth grade, whereas a 9 is a code, and is refused with its row.
    if is_iga and iga in fitting and {5, 6}.isdisjoint(map(parse_grade_number, grades)):
        return iga
    if len(fitting) != 1:
        strays = some(min(unknown.values(), key=len))
        raise UserError(
            f"{sheet.path}: say which scale its grades are on, as in --scale iga."
            + (f" No usual scale has {strays} beside the others. Mend any slip." if strays else "")
        )
    return fitting[0]
