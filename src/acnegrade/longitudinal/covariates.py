"""The covariates of `--adjust`: each subject's number or level, as it was at randomisation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.missing_codes import refuse_codes
from acnegrade.errors import Place, Remarks, UserError, raise_all, rows_named, some
from acnegrade.longitudinal.estimates import Design
from acnegrade.longitudinal.trial import ABSENT, Trial
from acnegrade.longitudinal.visit_sheet import (
    CovariateCell,
    EndpointRequest,
    VisitSheet,
)
from acnegrade.store.records import Record
from acnegrade.text import decimal_number, identifier, normalise_name, plain

# A covariate of numbers has levels if it has few values, or if its name says that they are codes.
MOST_LEVELS = 6
CODES = re.compile(r"site|cent(er|re)|clinic|hospital|country|region|invest|strat|block|id$|code")


def build_design(
    trial: Trial, sheet: VisitSheet, request: EndpointRequest, notices: list[str]
) -> Design:
    has_arm = trial.arm_of != ABSENT
    if sheet.sides and sheet.covariates:
        notices.append("--adjust is not used: the two sides of a face share its covariates.")
    subjects = np.array(trial.subjects)[has_arm].tolist()
    baselines = {sheet.rows[row].where for row in trial.rows[:, 0] if row != ABSENT}
    covariates = {
        name: _covariate(
            name, _subject_cells(name, cells, subjects, baselines, notices), request.real, notices
        )
        for name, cells in ({} if sheet.sides else sheet.covariates).items()
    }
    return Design(trial.arm_of[has_arm], covariates, is_paired=bool(sheet.sides))


def _subject_cells(
    name: str,
    cells: list[CovariateCell],
    subjects: list[str],
    baselines: set[Place],
    notices: list[str],
) -> dict[str, dict[str, CovariateCell]]:
    """Return each subject's cell, if any, by its value. Of a measure that changes from visit to
    visit, such as the grade, it is the baseline's."""
    given: dict[str, dict[str, CovariateCell]] = {subject: {} for subject in subjects}
    for cell in cells:
        given.get(cell.subject, {}).setdefault(plain(identifier(cell.text)), cell)
    first = [cell for cell in cells if replace(cell.where, column=None) in baselines]
    changing = sum(len(found) > 1 for found in given.values())
    if first and len(first) < len(cells) and 4 * changing > len(subjects):  # fewer are slips
        notices.append(f"`{name}` changes between visits, so its value at baseline is used.")
        return _subject_cells(name, first, subjects, baselines, notices)
    raise_all(
        [
            f"{rows_named(cell.where for cell in found.values())}: {subject} has several values of "
            f"`{name}`. --adjust needs the one at randomisation."
            for subject, found in given.items()
            if len(found) > 1
        ]
    )
    return given


def _covariate(
    name: str, given: dict[str, dict[str, CovariateCell]], real: Sequence[float], notices: list[str]
) -> NDArray[Any]:
    """Return each subject's number or level. Where it is unknown, the subject stays in."""
    cells = [cell for found in given.values() for cell in found.values()]
    levels = [next(iter(found), "") for found in given.values()]
    numbers = {level: decimal_number(level) for level in levels if level}
    words = [cell for cell in cells if decimal_number(identifier(cell.text)) is None]
    has_many = sum(number is not None for number in numbers.values()) > MOST_LEVELS
    if is_number := (has_many or not words) and not CODES.search(normalise_name(name)):
        remarks = Remarks()
        for cell in words:
            problem = f"`{cell.text}` is no number. If it is unknown, leave the cell empty."
            remarks.add("problem", problem, at=cell.where)
        refuse_codes(((cell.where, cell.text) for cell in cells), "covariate", real, remarks)
        raise_all(remarks.problems)
        notices += remarks.notices
    is_number = is_number and has_many
    if not is_number and len(numbers) > max(len(given) / 2, MOST_LEVELS):
        raise UserError(
            f"{cells[0].where.source}: `{name}` has {len(numbers)} levels among {len(given)} "
            "subjects, which is too many for --adjust. Join some of them."
        )
    how = "as a number" if is_number else f"as a factor, of {some(list(numbers))}"
    notices.append(f"`{name}` is adjusted for {how}.")
    if unknown := [subject for subject, found in given.items() if not found]:
        stand_in = "the others' mean" if is_number else "a level of their own"
        notices.append(f"These subjects have no `{name}`, and get {stand_in}: {some(unknown)}.")
    if not is_number:
        return np.array(levels)
    values = np.array([numbers.get(level) for level in levels], float)
    return np.where(np.isnan(values), np.nanmean(values), values)


def dropped_terms(found: Record, design: Design) -> Iterator[str]:
    """Name the terms that the main visit's comparisons could not be adjusted for."""
    rows = [row for row in found["change"] if row["visit"] == found["primary_visit"]]
    for term in ("baseline", *design.covariates):
        if measures := [row["measure"] for row in rows if term not in row["adjusted_for"]]:
            yield (
                f"The change in {some(list(dict.fromkeys(measures)))} has no term for `{term}`, "
                "which does not vary within the arms."
            )
