"""Compares any tools' grades, from a table with a column for the truth and one for each model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np

from acnegrade.cohorts.grades import (
    GradeReader,
    grade_name,
    grade_names,
    number_and_name,
    parse_grade_number,
)
from acnegrade.cohorts.labelled_table import (
    REDCAP_COLUMNS,
    LabelledRow,
    LabelledTable,
    RowFilter,
    RowRules,
    open_table,
    without_totals,
)
from acnegrade.cohorts.missing_codes import refuse_codes
from acnegrade.dtypes import Integers
from acnegrade.errors import Remarks, UserError, raise_all, some
from acnegrade.evaluation.intervals import Resampling
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.referral import referral_by_grade
from acnegrade.evaluation.scoring import COMPARED, compare_pairs, score_answers, score_baseline
from acnegrade.scale import Scale
from acnegrade.schema import SUBJECT
from acnegrade.store.records import Record
from acnegrade.store.sheet import Row
from acnegrade.text import is_given, normalise_name, plain

HIGHEST_NUMBER = 10
MOST_MODELS = 100
NOT_MODELS = {
    *("id", "index", "image", "photo", "file", "filename", "visit", "view"),
    *("fold", "split", "seed", "count", "age", "sex", "site", "skin tone", "fitzpatrick"),
    *("gate", "photos", "graded", "plausible", "format version"),  # in our own tables
    *(*REDCAP_COLUMNS, "complete?"),
}


@dataclass(frozen=True)
class GradeSheet:
    """The true and the predicted grades of a table's rows, from 0."""

    scale: Scale
    truth: Integers
    models: dict[str, Integers]
    subjects: list[str]
    notices: Sequence[str]


def compare_sheet(sheet: GradeSheet, resampling: Resampling) -> Record:
    """Score each model against the truth, and test each pair of them."""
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


def read_grade_sheet(
    path: Path,
    truth: str,
    subject: str | None,
    models: Sequence[str],
    scales: Sequence[Scale],
    first_grade: int | None,
) -> GradeSheet:
    """Read the grades on the first of `scales` that has their names, or else as plain numbers."""
    declared = {"truth": [truth], "model": models, **({"subject": [subject]} if subject else {})}
    table, remarks = open_table(path, (), declared, "--{key}", scales), Remarks()
    truth, words = table.sheet.columns[normalise_name(truth)], grade_names(scales)

    def has_truth(row: Row) -> bool:
        return normalise_name(row.get(truth)) in words

    models = _model_columns(table, without_totals(table.sheet.rows, "", has_truth), words, remarks)
    columns = [truth, *models]

    def is_blank(row: Row) -> bool:
        return not any(_is_filled(row[name], words) for name in columns)

    def has_grade(row: Row) -> bool:
        return any(_is_grade(row[name], words) for name in columns)

    def has_description(rows: list[Row]) -> bool:
        return not (has_grade(rows[0]) or is_blank(rows[0])) and any(map(has_grade, rows))

    rules = RowRules(
        values=columns,
        is_data=has_truth,
        is_blank=is_blank,
        blank_reason="with no grade at all",
        no_data="no row has a grade",
        has_description=has_description,
    )
    rows = table.read_rows(rules, RowFilter(withdrawn=None), remarks)
    texts = {entry.row[name] for entry in rows for name in columns}
    scale = _infer_scale(texts, scales, path)
    if len(scales) > 1 and scale not in scales:  # its steps are whatever numbers the table has
        cells = [(e.row.place(name), e.row[name]) for e in rows for name in dict.fromkeys(columns)]
        remedy = f"state the scale: --scale {','.join(scale.grades)}"
        refuse_codes(cells, "grade", (), remarks, remedy, "take its row out")
    reader = GradeReader(scale, first_grade, texts, path, remarks)
    grades = {name: _read_grades(rows, name, reader, remarks) for name in dict.fromkeys(columns)}
    raise_all(remarks.problems)
    for name in models:
        if (shift := abs(np.median(grades[name] - grades[truth]))) >= 1:
            remarks.add(
                "notice",
                f"`{name}` is mostly {shift:g} off `{truth}`. Do both count their grades from the "
                "same number?",
            )
    subjects = [
        f"subject {plain(entry.subject)}" if entry.subject else f"row {number}"
        for number, entry in enumerate(rows)
    ]
    by_model = {name: grades[name] for name in models}
    return GradeSheet(scale, grades[truth], by_model, subjects, remarks.notices)


def _model_columns(
    table: LabelledTable, rows: list[Row], words: set[str], remarks: Remarks
) -> list[str]:
    """Return the models' columns that the user named, or else all that hold grades."""
    sheet, others = table.sheet, table.other_columns()
    sheet.require_once(name for name in sheet.repeated if not _is_no_model(name))
    named = dict.fromkeys(sheet.columns[normalise_name(name)] for name in table.columns["model"])
    models = list(named) or [
        name for name in others if _holds_grades(name, [row.get(name) for row in rows], words)
    ]
    if not 0 < len(models) <= MOST_MODELS:
        raise UserError(
            f"{sheet.path}: has {len(models)} columns of predicted grades, and 1 to {MOST_MODELS} "
            "are needed. Name each with --model."
        )
    if ignored := [name for name in others if name not in models]:
        notice = f"Columns that are not taken for models: {some(ignored, most=20)}."
        if not table.has("subject"):
            notice += " Each row counts as another patient, unless --subject names one of them."
        remarks.add("notice", notice)
    return models


def _is_filled(text: str, words: set[str]) -> bool:
    """A scale may have a grade such as `None`, which would otherwise mean an empty cell."""
    return is_given(text) or normalise_name(text) in words


def _is_grade(text: str, words: set[str]) -> bool:
    number = parse_grade_number(text)
    if number is not None and number <= HIGHEST_NUMBER:
        return True
    return normalise_name(text) in words or grade_name(text) in words


def _is_no_model(name: str) -> bool:
    return normalise_name(name) in NOT_MODELS or bool(SUBJECT.fullmatch(normalise_name(name)))


def _holds_grades(name: str, cells: Sequence[str], words: set[str]) -> bool:
    """Tell whether most cells are grades: a slip is an error, and no reason to drop the model."""
    key = normalise_name(name)
    if _is_no_model(name) or key.endswith((" id", " complete")) or key.startswith("unnamed"):
        return False
    given = {t: n for t, n in Counter(cells).items() if _is_filled(t, words)}
    fitting = sum(times for text, times in given.items() if _is_grade(text, words))
    counts_rows = len(given) == len(cells) > 5
    named = any(normalise_name(text) in words or grade_name(text) in words for text in given)
    return (named or fitting > sum(given.values()) / 2) and not counts_rows


def _infer_scale(texts: set[str], scales: Sequence[Scale], path: Path) -> Scale:
    numbers = {n for text in texts if (n := parse_grade_number(text)) is not None}
    words = {grade_name(text) for text in texts if parse_grade_number(text) is None}
    pairs = set(filter(None, map(number_and_name, texts)))

    def knows(scale: Scale) -> tuple[int, int]:
        """Count the names that it has, and those that it has under the numbers beside them."""
        names = [normalise_name(name) for name in scale.grades]
        starts = (0, 1) if scale.first_number is None else (scale.first_number,)
        numbered = max(len(pairs.intersection(enumerate(names, start))) for start in starts)
        return len(words.intersection(names)), numbered

    if len(scales) == 1 or any(knows(scale)[0] for scale in scales):
        return max(scales, key=knows)
    numbers |= {number for number, _ in pairs}
    if not (numbers := {n for n in numbers if n <= HIGHEST_NUMBER}):
        odd = sorted(text for text in texts if is_given(text) and parse_grade_number(text) is None)
        raise UserError(
            f"{path}: the order of the grades {some(odd)} is not known. Give it: --scale 'A,B,C'."
        )
    steps = range(min(numbers), max(max(numbers), min(numbers) + 1) + 1)
    return Scale(grades=tuple(map(str, steps)))


def _read_grades(
    rows: Sequence[LabelledRow], column: str, reader: GradeReader, remarks: Remarks
) -> Integers:
    """Return the column's grades, which are complete only if `remarks` then has no problem."""
    grades, read = [], cache(reader.read)
    for row, *_ in rows:
        try:
            grades.append(read(row[column]))
            if grades[-1] is None and not reader.is_given(row[column]):
                raise ValueError("has no grade. Fill it in, or take the row out.")
        except ValueError as error:
            remarks.add("problem", str(error), at=replace(row.where, column=column))
    return np.array(grades)
