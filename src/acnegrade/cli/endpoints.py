"""`acnegrade endpoints`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from acnegrade.cli.options import (
    AsJson,
    ConfigFiles,
    FirstGrade,
    ScaleName,
    Where,
    conditions,
)
from acnegrade.cli.timing import Baseline, DateFormat, VisitOrder, timing


def endpoints(
    table: Annotated[
        Path, Argument(help="visits.csv, or any table of subject, visit, arm, grade and count.")
    ],
    control: Annotated[str | None, Option(help="The arm that the others are set against.")] = None,
    out: Annotated[Path, Option(help="Gets the page, tables and plots.")] = Path("endpoints"),
    scale: ScaleName = None,
    first_grade: FirstGrade = None,
    column: Annotated[
        list[str] | None,
        Option(help="Your name for a column, as in arm=Group. Repeat score or count for a mean."),
    ] = None,
    where: Where = None,
    visits: VisitOrder = None,
    date_format: DateFormat = None,
    baseline: Baseline = None,
    at: Annotated[str | None, Option(help="The visit of the main tables.")] = None,
    arms: Annotated[Path | None, Option(help="A second table, of subject and arm.")] = None,
    on_off: Annotated[
        bool, Option("--on-off", help="Compare each person with themselves.")
    ] = False,
    keep_deferred: Annotated[
        bool, Option("--keep-deferred", help="Use the visits that the model deferred.")
    ] = False,
    as_json: AsJson = False,
    configfile: ConfigFiles = None,
) -> None:
    """Give a treatment study's change from baseline and its successes, by arm."""
    from acnegrade.cohorts.withdrawn import find_withdrawn
    from acnegrade.config.files import scale_from
    from acnegrade.store.output_folder import OutputFolder
    from acnegrade.store.records import stamped
    from acnegrade.treatment.endpoints import compute_endpoints
    from acnegrade.treatment.visit_sheet import Request
    from acnegrade.treatment.writing import NAMES, PAGE_FILE, endpoints_text, write_endpoints

    request = Request(
        table=table / "visits.csv" if table.is_dir() else table,
        columns=_own_names(column or []),
        conditions=conditions(where),
        scale=scale_from(scale) if scale else None,
        first_grade=first_grade,
        timing=timing(visits, date_format, baseline),
        control=control,
        arms=arms,
        on_off=on_off,
        keep_deferred=keep_deferred,
        at=at,
        withdrawn=find_withdrawn([table, out], configfile or ()),
    )
    OutputFolder(request.table.parent).recover()
    with OutputFolder(out) as output, output.replace("endpoints", NAMES) as staging:
        write_endpoints(result := compute_endpoints(request), staging)
    if as_json:
        print(json.dumps(stamped("endpoints", result), indent=1, allow_nan=False))
    else:
        print(f"{endpoints_text(result)}\nTables and plots: {out / PAGE_FILE}")


def _own_names(pairs: list[str]) -> dict[str, list[str]]:
    from acnegrade.sheets.text import normalise_name
    from acnegrade.treatment.measures import measure_kind
    from acnegrade.treatment.visit_sheet import KEYS

    names: dict[str, list[str]] = {}
    for pair in pairs:
        written, _, name = pair.partition("=")
        key = normalise_name(written).replace(" ", "_")
        if not (name.strip() and (key in KEYS or measure_kind(key))):
            raise BadParameter(
                f"write `{pair}` as KEY=NAME, where KEY is {', '.join(KEYS)}, grade, score, count "
                "or count_TYPE. The last four may start with clinician_.",
                param_hint="--column",
            )
        if key in names and measure_kind(key) not in ("score", "count"):
            raise BadParameter(f"`{key}` is given twice.", param_hint="--column")
        names.setdefault(key, []).append(name.strip())
    return names
