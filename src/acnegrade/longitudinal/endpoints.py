"""From a study's table to its endpoints."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.missing_codes import refuse_codes
from acnegrade.cohorts.timeline import build_calendar
from acnegrade.errors import NOTICE, Remarks, UserError, raise_all, rows_named, some
from acnegrade.longitudinal.estimates import Design
from acnegrade.longitudinal.measures import measure_kind, typed_count
from acnegrade.longitudinal.on_off import everyone_alternates, on_off_endpoints
from acnegrade.longitudinal.parallel import parallel_endpoints
from acnegrade.longitudinal.sample_size import sample_sizes
from acnegrade.longitudinal.split_face import pair_sides, sides_as_subjects
from acnegrade.longitudinal.trial import ABSENT, Trial, build_trial, primary_visit, schedule_records
from acnegrade.longitudinal.visit_sheet import (
    CovariateCell,
    EndpointRequest,
    VisitSheet,
    read_visit_sheet,
)
from acnegrade.store.records import Record
from acnegrade.text import decimal_number, identifier, natural_order, normalise_name, plain

CONTROLS = ("control", "placebo", "vehicle", "untreated", "none", "off", "false", "no")
# A covariate of numbers has levels if it has few values, or if its name says that they are codes.
MOST_LEVELS = 6
CODES = re.compile(r"site|cent(er|re)|clinic|hospital|country|region|invest|strat|block|id$|code")


def compute_endpoints(request: EndpointRequest) -> Record:
    remarks = Remarks()
    sheet = read_visit_sheet(request, remarks)
    arms = _arms(sheet, request, remarks)
    sheet, faces = sides_as_subjects(sheet, arms) if sheet.sides else (sheet, {})
    timing = request.timing._replace(baseline=request.timing.baseline or sheet.baseline)
    calendar = build_calendar(sheet.rows, timing, remarks)
    notices = list(remarks.notices)
    if request.on_off or everyone_alternates(sheet, calendar):
        if request.adjust or request.primary or request.effect or timing.windows:
            raise UserError(
                f"{request.table}: its subjects are compared with themselves over time, where "
                "--adjust, --primary, --effect and --window do not apply."
            )
        found = on_off_endpoints(sheet, calendar, arms, notices)
    else:
        trial = build_trial(sheet, calendar, arms, notices)
        # Imputations are drawn in the subjects' order, which must not be that of the rows.
        trial = trial.reordered(np.argsort(trial.subjects).tolist())
        trial = pair_sides(trial, sheet, faces, notices) if faces else trial
        at = primary_visit(trial, calendar.schedule, request.at, notices)
        design = _design(trial, sheet, request, notices)
        found = parallel_endpoints(trial, sheet, design, at, _primary_measures(sheet, request))
        found["schedule"] = schedule_records(calendar.schedule, faces)
        notices += _dropped_terms(found, design)
    result = {
        "table": str(request.table),
        "synthetic": sheet.synthetic,
        "bundles": sheet.bundles,
        "scale": sheet.scale and list(sheet.scale.grades),
        "control": arms[0],
        "measures": list(sheet.measures),
        "deferred_are_kept": request.keep_deferred,
        **found,
        "notices": notices,
        "notice": NOTICE,
    }
    if request.effect:
        result["next_trial"] = list(sample_sizes(result, request.effect, request.power))
    return result


def _arms(sheet: VisitSheet, request: EndpointRequest, remarks: Remarks) -> list[str]:
    """Return the arms, with the control first."""
    arms = sorted({allocation.arm for allocation in sheet.arms}, key=natural_order)
    if not (arms or request.control or request.on_off):
        remarks.add(
            "notice", f"{request.table}: has no `arm`, so all subjects are taken as one group."
        )
        return ["all"]
    wanted = [plain(identifier(request.control))] if request.control else CONTROLS
    control = [arm for arm in arms if plain(arm) in wanted or not (arms[1:] or request.control)]
    if len(control) != 1:
        start = f"has no arm `{request.control}`" if request.control else "needs --control ARM"
        raise UserError(f"{request.table}: {start}. Its arms are {some(arms, most=12) or 'empty'}.")
    return sorted(arms, key=lambda arm: arm not in control)


def _primary_measures(sheet: VisitSheet, request: EndpointRequest) -> list[str]:
    grade = next((name for name in sheet.measures if measure_kind(name) == "grade"), "")
    own = {normalise_name(name): key for key, names in request.columns.items() for name in names}
    known = own | {"success": grade, "iga": grade} | {normalise_name(n): n for n in sheet.measures}
    found = {n: known.get(normalise_name(n)) or typed_count(n) or "" for n in request.primary}
    for written in (name for name, measure in found.items() if measure not in sheet.measures):
        measures = some(list(sheet.measures), most=12)
        raise UserError(f"--primary `{written}`: the measures of {request.table} are {measures}.")
    return list(dict.fromkeys(found.values()))


def _design(
    trial: Trial, sheet: VisitSheet, request: EndpointRequest, notices: list[str]
) -> Design:
    has_arm = trial.arm_of != ABSENT
    if sheet.sides and sheet.covariates:
        notices.append("--adjust is not used: the two sides of a face share its covariates.")
    subjects = np.array(trial.subjects)[has_arm].tolist()
    covariates = {
        name: _covariate(name, cells, subjects, request.real, notices)
        for name, cells in ({} if sheet.sides else sheet.covariates).items()
    }
    return Design(trial.arm_of[has_arm], covariates, is_paired=bool(sheet.sides))


def _covariate(
    name: str,
    cells: list[CovariateCell],
    subjects: list[str],
    real: Sequence[float],
    notices: list[str],
) -> NDArray[Any]:
    """Return each subject's number or level. Where it is unknown, the subject stays in."""
    given: dict[str, dict[str, CovariateCell]] = {subject: {} for subject in subjects}
    for cell in cells:
        given.get(cell.subject, {}).setdefault(plain(identifier(cell.text)), cell)
    raise_all(
        [
            f"{rows_named(cell.where for cell in found.values())}: {subject} has several values of "
            f"`{name}`. --adjust needs the one at randomisation."
            for subject, found in given.items()
            if len(found) > 1
        ]
    )
    levels = [next(iter(found), "") for found in given.values()]
    numbers = {level: decimal_number(level) for level in levels if level}
    is_number = None not in numbers.values() and not CODES.search(normalise_name(name))
    if is_number:
        firsts, remarks = [cell for found in given.values() for cell in found.values()], Remarks()
        refuse_codes(((cell.where, cell.text) for cell in firsts), "covariate", real, remarks)
        raise_all(remarks.problems)
        notices += remarks.notices
    is_number = is_number and len(numbers) > MOST_LEVELS
    if not is_number and len(numbers) > max(len(subjects) / 2, MOST_LEVELS):
        words = some([f"`{level}`" for level, number in numbers.items() if number is None])
        raise UserError(
            f"{cells[0].where.source}: `{name}` has {len(numbers)} levels among {len(subjects)} "
            "subjects, which is too many for --adjust. Join some of them"
            + (f" or, if it is a number, mend {words}." if words else ".")
        )
    how = "as a number" if is_number else f"as a factor with {len(numbers)} levels"
    notices.append(f"`{name}` is adjusted for {how}.")
    if unknown := [subject for subject, found in given.items() if not found]:
        stand_in = "the others' mean" if is_number else "a level of their own"
        notices.append(f"These subjects have no `{name}`, and get {stand_in}: {some(unknown)}.")
    if not is_number:
        return np.array(levels)
    values = np.array([numbers.get(level) for level in levels], float)
    return np.where(np.isnan(values), np.nanmean(values), values)


def _dropped_terms(found: Record, design: Design) -> Iterator[str]:
    """Name the terms that the main visit's comparisons could not be adjusted for."""
    rows = [row for row in found["change"] if row["visit"] == found["primary_visit"]]
    for term in ("baseline", *design.covariates):
        if measures := [row["measure"] for row in rows if term not in row["adjusted_for"]]:
            yield (
                f"The change in {some(list(dict.fromkeys(measures)))} has no term for `{term}`, "
                "which does not vary within the arms."
            )
