"""Compares any tools' grades, from a table with a column for the truth and one for each model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from acnegrade.cohorts.grades import GradeReader, number_and_name, parse_grade_number
from acnegrade.cohorts.labelled_table import find_subject_column
from acnegrade.cohorts.listing import Remarks
from acnegrade.dtypes import Integers
from acnegrade.errors import UserError, raise_all, some
from acnegrade.evaluation.intervals import Resampling
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.referral import referral_by_grade
from acnegrade.evaluation.scoring import COMPARED, compare_pairs, score_answers, score_baseline
from acnegrade.scale import Scale
from acnegrade.schema import SUBJECT
from acnegrade.store.records import Record
from acnegrade.store.sheet import (
    REPEATS,
    Row,
    passed_over,
    read_sheet,
    with_record_values,
    without_totals,
)
from acnegrade.store.sheet_columns import doubts_about, read_ids
from acnegrade.text import is_given, normalise_name, plain

# MERGED evaluation.grade_sheet: Any tool's grades, from a table with a column for the truth and one for each model.

HIGHEST_NUMBER = 10
MOST_MODELS = 100
NOT_MODELS = {
    *("id", "index", "image", "photo", "file", "filename", "visit", "view"),
    *("fold", "split", "seed", "count", "age", "sex", "site", "skin tone", "fitzpatrick"),
    *("gate", "photos", "graded", "plausible", "format version"),  # in our own tables
    *(*REPEATS, "complete?"),
}


@dataclass(frozen=True)
class GradeSheet:
    scale: Scale
    truth: Integers
    models: dict[str, Integers]
    subjects: list[str]
    notices: list[str]


def read_grade_sheet(
    path: Path,
    truth: str,
    subject: str | None,
    models: Sequence[str],
    scales: Sequence[Scale],
    first_grade: int | None,
) -> GradeSheet:
    """The scale is the first of `scales` that has the truth's names, or else the numbers' range."""
    named = [truth, *filter(None, [subject]), *models]
    sheet, remarks = read_sheet(path, named), Remarks()
    for column in named:
        sheet.require(column)
    if not sheet.rows:
        raise UserError(f"{path}: has no rows under its header.")
    if repeated := [name for name in sheet.repeated if not _is_no_model(name)]:
        raise UserError(f"{path}: has two columns named `{repeated[0]}`. Rename one.")
    remarks.notices += sheet.notices
    truth, *chosen = (sheet.columns[normalise_name(name)] for name in [truth, *models])
    words = {normalise_name(name) for scale in scales for name in scale.grades}
    rows = without_totals(
        sheet.rows, "", lambda row: normalise_name(row.get(truth)) in words, remarks.notices
    )
    others = [name for key, name in sheet.columns.items() if key not in map(normalise_name, named)]
    if subject is None and (subject := find_subject_column(sheet, named, words, "--subject")):
        others.remove(subject)
    chosen = list(dict.fromkeys(chosen)) or [
        name for name in others if _holds_grades(name, [row.get(name) for row in rows], words)
    ]
    if not 0 < len(chosen) <= MOST_MODELS:
        raise UserError(
            f"{path}: has {len(chosen)} columns of predicted grades, and 1 to {MOST_MODELS} are "
            "needed. Name each with --model."
        )
    if ignored := [name for name in others if name not in chosen]:
        notice = f"Columns that are not taken for models: {some(ignored, most=20)}."
        if subject is None:
            notice += " Each row counts as another patient, unless --subject names one of them."
        remarks.notices.append(notice)
    rows = _graded_rows(rows, [truth, *chosen], words, remarks.notices)
    rows = with_record_values(sheet, rows, but=[truth, *chosen])
    cells = {name: [row[name] for row in rows] for name in [truth, *chosen]}
    texts = set().union(*cells.values())
    scale = _infer_scale(texts, scales)
    if scale is None:
        odd = sorted(text for text in texts if is_given(text) and parse_grade_number(text) is None)
        raise UserError(
            f"{path}: the order of the grades {some(odd)} is not known. Give it: --scale 'A,B,C'."
        )
    reader = GradeReader(scale, first_grade, texts, path, remarks)
    raise_all(remarks.problems)
    grades = _read(rows, cells, reader)
    for name in chosen:
        if (shift := abs(np.median(grades[name] - grades[truth]))) >= 1:
            remarks.notices.append(
                f"`{name}` is mostly {shift:g} off `{truth}`. Do both count their grades from the "
                "same number?"
            )
    ids = read_ids(rows, subject or "")
    remarks.notices += [f"{path}: {doubt}" for doubt in doubts_about(ids)]
    subjects = [f"subject {plain(name)}" if name else f"row {n}" for n, name in enumerate(ids)]
    return GradeSheet(
        scale, grades[truth], {n: grades[n] for n in chosen}, subjects, remarks.notices
    )


def _graded_rows(
    rows: list[Row], columns: Sequence[str], words: set[str], notices: list[str]
) -> list[Row]:
    """Without a first row that describes the columns, and without rows that hold no grade."""

    def is_empty(row: Row) -> bool:
        return not any(
            is_given(row[name]) or normalise_name(row[name]) in words for name in columns
        )

    def has_grade(row: Row) -> bool:
        return any(_is_grade(row[name], words) for name in columns)

    if not (has_grade(rows[0]) or is_empty(rows[0])) and any(map(has_grade, rows)):
        notices += passed_over(rows[:1], "which seems to describe the columns")
        rows = rows[1:]
    notices += passed_over(list(filter(is_empty, rows)), "with no grade at all")
    return [row for row in rows if not is_empty(row)] or rows


def _name(text: str) -> str:
    pair = number_and_name(text)
    return pair[1] if pair else normalise_name(text)


def _is_grade(text: str, words: set[str]) -> bool:
    number = parse_grade_number(text)
    if number is not None and number <= HIGHEST_NUMBER:
        return True
    return normalise_name(text) in words or _name(text) in words


def _is_no_model(name: str) -> bool:
    return normalise_name(name) in NOT_MODELS or bool(SUBJECT.fullmatch(normalise_name(name)))


def _holds_grades(name: str, cells: Sequence[str], words: set[str]) -> bool:
    """Mostly, that is: a slip in a model's column is an error, and no reason to drop the model."""
    key = normalise_name(name)
    if _is_no_model(name) or key.endswith((" id", " complete")) or key.startswith("unnamed"):
        return False
    given = {t: n for t, n in Counter(cells).items() if is_given(t) or normalise_name(t) in words}
    fitting = sum(times for text, times in given.items() if _is_grade(text, words))
    counts_rows = len(given) == len(cells) > 5
    named = any(normalise_name(text) in words or _name(text) in words for text in given)
    return (named or fitting > sum(given.values()) / 2) and not counts_rows


def _infer_scale(texts: set[str], scales: Sequence[Scale]) -> Scale | None:
    numbers = {n for text in texts if (n := parse_grade_number(text)) is not None}
    words = {_name(text) for text in texts if parse_grade_number(text) is None}
    pairs = set(filter(None, map(number_and_name, texts)))

    def knows(scale: Scale) -> tuple[int, int]:
        """How many of the names it has, and how many of them under the numbers beside them."""
        names = [normalise_name(name) for name in scale.grades]
        starts = (0, 1) if scale.first_number is None else (scale.first_number,)
        numbered = max(len(pairs.intersection(enumerate(names, start))) for start in starts)
        return len(words.intersection(names)), numbered

    if len(scales) == 1 or any(knows(scale)[0] for scale in scales):
        return max(scales, key=knows)
    numbers |= {number for number, _ in pairs}
    if not (numbers := {n for n in numbers if n <= HIGHEST_NUMBER}):
        return None
    steps = range(min(numbers), max(max(numbers), min(numbers) + 1) + 1)
    return Scale(grades=tuple(map(str, steps)))


def _read(
    rows: Sequence[Row], cells: Mapping[str, Sequence[str]], reader: GradeReader
) -> dict[str, Integers]:
    grades, faults = {}, {}
    for text in {text for texts in cells.values() for text in texts}:
        try:
            grades[text] = reader.read(text)
            if grades[text] is None:
                faults[text] = "has no grade. Fill it in, or take the row out."
        except ValueError as error:
            faults[text] = str(error)
    problems = [f"{row.where}: has more cells than the header." for row in rows if row.overflows]
    for name, texts in cells.items():
        placed = zip(rows, texts, strict=True)
        problems += [f"{row.where}, `{name}`: {faults[t]}" for row, t in placed if t in faults]
    raise_all(problems)
    return {name: np.array([grades[text] for text in texts]) for name, texts in cells.items()}


# MERGED evaluation.comparison: The statistics of `acnegrade compare`.


def compare_sheet(sheet: GradeSheet, resampling: Resampling) -> Record:
    size, subjects = len(sheet.scale.grades), len(set(sheet.subjects))
    answers = {
        name: Answers.from_grades(sheet.truth, grades, size)
        for name, grades in sheet.models.items()
    }
    scores = score_answers(answers, sheet.subjects, resampling)
    return {
        "rows": len(sheet.truth),
        "subjects": subjects,
        "grades": sheet.scale.grades,
        "resamples": resampling.resamples,
        "seed": resampling.seed,
        "models": {
            name: {
                **scored.estimates(COMPARED),
                **scored.by_grade(),
                "referral": referral_by_grade(scored),
            }
            for name, scored in scores.items()
        },
        "baseline": score_baseline(scores),
        "comparisons": compare_pairs(scores, combinations(scores, 2)),
        "notices": sheet.notices,
    }
