"""From a study's table to its endpoints."""

from acnegrade.cohorts.timeline import build_calendar
from acnegrade.errors import NOTICE, Remarks, UserError, some
from acnegrade.longitudinal.on_off import everyone_alternates, on_off_endpoints
from acnegrade.longitudinal.parallel import parallel_endpoints
from acnegrade.longitudinal.trial import build_trial, primary_visit, schedule_records
from acnegrade.longitudinal.visit_sheet import EndpointRequest, VisitSheet, read_visit_sheet
from acnegrade.store.records import Record
from acnegrade.text import identifier, natural_order, plain

CONTROLS = ("control", "placebo", "vehicle", "untreated", "none", "off", "false", "no")


def compute_endpoints(request: EndpointRequest) -> Record:
    remarks = Remarks()
    sheet = read_visit_sheet(request, remarks)
    calendar = build_calendar(sheet.rows, request.timing, remarks)
    notices = list(remarks.notices)
    arms = _arms(sheet, request, notices)
    if request.on_off or everyone_alternates(sheet, calendar):
        found = on_off_endpoints(sheet, calendar, arms, notices)
    else:
        trial = build_trial(sheet, calendar, arms, notices)
        at = primary_visit(trial, calendar.schedule, request.at, notices)
        found = parallel_endpoints(trial, sheet, at)
        found["schedule"] = schedule_records(calendar.schedule)
    return {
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


def _arms(sheet: VisitSheet, request: EndpointRequest, notices: list[str]) -> list[str]:
    """The control comes first."""
    arms = sorted({allocation.arm for allocation in sheet.arms}, key=natural_order)
    if not (arms or request.control or request.on_off):
        notices.append(f"{request.table}: has no `arm`, so all subjects are taken as one group.")
        return ["all"]
    wanted = [plain(identifier(request.control))] if request.control else CONTROLS
    control = [arm for arm in arms if plain(arm) in wanted or not (arms[1:] or request.control)]
    if len(control) != 1:
        start = f"has no arm `{request.control}`" if request.control else "needs --control ARM"
        raise UserError(f"{request.table}: {start}. Its arms are {some(arms, most=12) or 'empty'}.")
    return sorted(arms, key=lambda arm: arm not in control)
