"""The columns that hold what was measured at a visit, and their values."""

import re
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from acnegrade.cohorts.grades import GradeReader, parse_grade_number
from acnegrade.cohorts.listing import Remarks
from acnegrade.config.files import with_shipped
from acnegrade.dtypes import Floats
from acnegrade.errors import UserError, some
from acnegrade.scale import Scale
from acnegrade.sheets.sheet import Row, Sheet
from acnegrade.sheets.text import decimal_number, is_given, normalise_name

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
