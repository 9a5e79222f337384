"""From a study's table to its endpoints."""

import numpy as np

from acnegrade.cohorts.timeline import build_calendar
from acnegrade.errors import NOTICE, Remarks, UserError, some
from acnegrade.longitudinal.arms_table import CONTROLS
from acnegrade.longitudinal.covariates import build_design, dropped_terms
from acnegrade.longitudinal.lesion_states import compare_states, without_states
from acnegrade.longitudinal.measures import REVIEWED, measure_kind, typed_count
from acnegrade.longitudinal.on_off import everyone_alternates, on_off_endpoints
from acnegrade.longitudinal.parallel import parallel_endpoints
from acnegrade.longitudinal.sample_size import sample_sizes
from acnegrade.longitudinal.split_face import pair_sides, sides_as_subjects
from acnegrade.longitudinal.trial import build_trial, primary_visit, schedule_records
from acnegrade.longitudinal.visit_sheet import (
    EndpointRequest,
    VisitSheet,
    read_visit_sheet,
)
from acnegrade.store.records import Record
from acnegrade.text import identifier, natural_order, normalise_name, plain

NO_TREATMENT = (*CONTROLS, "none", "off", "false", "no")


def compute_endpoints(request: EndpointRequest) -> Record:
    remarks = Remarks()
    sheet = read_visit_sheet(request, remarks)
    arms = _arms(sheet, request, remarks)
    sheet, faces = sides_as_subjects(sheet, arms) if sheet.sides else (sheet, {})
    timing = request.timing._replace(baseline=request.timing.baseline or sheet.baseline)
    calendar = build_calendar(sheet.rows, timing._replace(unit=sheet.unit), remarks)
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
        design = build_design(trial, sheet, request, notices)
        states = list(compare_states(trial, sheet, design))
        trial, sheet = without_states(trial, sheet)
        found = parallel_endpoints(trial, sheet, design, at, _primary_measures(sheet, request))
        found["states"] = states
        found["schedule"] = schedule_records(calendar.schedule, faces)
        notices += dropped_terms(found, design)
    result = {
        "table": str(request.table),
        "synthetic": sheet.synthetic,
        "bundles": sheet.bundles,
        "scale": sheet.scale and list(sheet.scale.grades),
        "control": arms[0],
        "measures": list(sheet.measures),
        "deferred_are_kept": request.keep_deferred,
        "review": sheet.review,
        "edited": sheet.edits or None,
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
    wanted = [plain(identifier(request.control))] if request.control else NO_TREATMENT
    control = [arm for arm in arms if plain(arm) in wanted or not (arms[1:] or request.control)]
    if len(control) != 1:
        start = f"has no arm `{request.control}`" if request.control else "needs --control ARM"
        raise UserError(f"{request.table}: {start}. Its arms are {some(arms, most=12) or 'empty'}.")
    return sorted(arms, key=lambda arm: arm not in control)


def _primary_measures(sheet: VisitSheet, request: EndpointRequest) -> list[str]:
    grade = next((name for name in sheet.measures if measure_kind(name) == "grade"), "")
    own = {normalise_name(name): key for key, names in request.columns.items() for name in names}
    known = own | {"success": grade, "iga": grade} | {normalise_name(n): n for n in sheet.measures}
    # The readers have the last word, so `count` is the reviewed one, and `model_count` is not.
    for name in (n.removeprefix(REVIEWED) for n in sheet.measures if n.startswith(REVIEWED)):
        known |= {normalise_name(name): REVIEWED + name, normalise_name(f"model {name}"): name}
    found = {
        n: known.get(normalise_name(n)) or known.get(normalise_name(typed_count(n) or ""), "")
        for n in request.primary
    }
    for written in (name for name, measure in found.items() if measure not in sheet.measures):
        measures = some(list(sheet.measures), most=12)
        raise UserError(f"--primary `{written}`: the measures of {request.table} are {measures}.")
    return list(dict.fromkeys(found.values()))
