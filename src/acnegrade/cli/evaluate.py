"""The commands that give statistics: compare, evaluate and endpoints."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from acnegrade.cli.grade import BundleFolder, OneFold
from acnegrade.cli.options import (
    AsJson,
    Baseline,
    ColumnPairs,
    ConfigFiles,
    DateFormat,
    Device,
    FirstGrade,
    RealValues,
    ScaleName,
    VisitOrder,
    Where,
    Windows,
    parse_columns,
    parse_conditions,
    parse_timing,
    start_runtime,
)
from acnegrade.cohorts.grades import scale_advice
from acnegrade.cohorts.labelled_table import RowFilter
from acnegrade.cohorts.withdrawn import find_withdrawn
from acnegrade.errors import NOTICE, UserError
from acnegrade.inference.grader import Grader, open_for_grading
from acnegrade.inference.site_table import SiteTable, file_name, site_cohort
from acnegrade.longitudinal.measures import measure_kind
from acnegrade.longitudinal.visit_sheet import KEYS, EndpointRequest
from acnegrade.runtime import Runtime
from acnegrade.settings import parse_scale, shipped_scales
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.records import with_format
from acnegrade.text import normalise_name


def compare(
    file: Annotated[Path, Argument(help="CSV, TSV, xlsx or Parquet, with a row for each photo.")],
    truth: Annotated[str, Option(help="The column of true grades.")],
    subject: Annotated[
        str | None, Option(help="The column that tells who is shown, if not `subject`.")
    ] = None,
    model: Annotated[
        list[str] | None, Option(help="A model's column. Without it: all that hold grades.")
    ] = None,
    scale: ScaleName = None,
    first_grade: FirstGrade = None,
    resamples: Annotated[int, Option(min=100, max=100_000, hidden=True)] = 5000,
    seed: Annotated[int, Option(min=0, hidden=True)] = 0,
    as_json: AsJson = False,
) -> None:
    """Score any tools' grades against the truth, and test each pair of them."""
    from acnegrade.evaluation.comparison import compare_sheet, read_grade_sheet
    from acnegrade.evaluation.intervals import Resampling
    from acnegrade.report.headline import comparison_text

    scales = [parse_scale(scale)] if scale else list(shipped_scales().values())
    sheet = read_grade_sheet(file, truth, subject, model or (), scales, first_grade)
    result = compare_sheet(sheet, Resampling(resamples, seed))
    figures = json.dumps(with_format("comparison", result), indent=1, allow_nan=False)
    print(figures if as_json else comparison_text(result))


def evaluate(
    bundle: BundleFolder,
    table: Annotated[Path, Argument(help="With the columns image, grade and, if known, subject.")],
    out: Annotated[Path, Option(help="Gets report.html and predictions.csv.")],
    photos: Annotated[
        Path | None, Option(help="The folder of your photos. Without it: the table's.")
    ] = None,
    against: Annotated[
        list[Path] | None, Option(help="Another bundle, to compare on the same photos.")
    ] = None,
    column: ColumnPairs = None,
    where: Where = None,
    sheet: Annotated[str | None, Option(help="The worksheet of an xlsx file.")] = None,
    scale: ScaleName = None,
    first_grade: FirstGrade = None,
    real: RealValues = None,
    by_visit: Annotated[
        bool, Option("--by-visit", help="A grade is of a visit's photos together.")
    ] = False,
    source: Annotated[str | None, Option(help="Where the data are from, for the report.")] = None,
    note: Annotated[
        str | None, Option(help="What readers must know of these data, for the report.")
    ] = None,
    subgroup: Annotated[
        list[str] | None,
        Option(help="A column to score by. Without it: those such as sex, age and skin type."),
    ] = None,
    fold: OneFold = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the headline figures, with shares as fractions.")
    ] = False,
    device: Device = "auto",
    cache: Annotated[
        Path | None, Option(envvar="ACNEGRADE_CACHE", help="Without it: cache/ in --out.")
    ] = None,
    configfile: ConfigFiles = None,
) -> None:
    """Test a bundle on your own graded photos, and write a report."""
    runtime = start_runtime(cache or out / "cache", device, bar=True)
    from acnegrade.evaluation.subgroups import require_columns
    from acnegrade.report.evaluation import REPORT_FILE, evaluate_into

    graders = _graders([bundle, *(against or ())], runtime, fold)
    own = next(iter(graders.values())).scale
    if scale and parse_scale(scale).grades != own.grades:
        raise UserError(f"{table}: is on another scale. {scale_advice(own, shlex.quote(scale))}")
    cohort = site_cohort(
        table,
        photos or table.parent,
        columns=parse_columns(column),
        sheet=sheet or None,
        first_grade=first_grade,
        real_values=real or (),
        grade_is_of="visit" if by_visit else "auto",
        source=source or None,
        note=note or None,
    )
    places = [bundle, *(against or ()), table, cohort.folder, out]
    withdrawn = find_withdrawn(places, configfile or ())
    wanted = RowFilter(withdrawn, parse_conditions(where))
    site = SiteTable.read(cohort, own, wanted, runtime.cache, bool(scale))
    for notice in [*site.checked.remarks.notices, *site.checked.remarks.left_out]:
        print(f"Notice: {notice}", file=sys.stderr)
    further = next(iter(site.checked.listings.values())).columns
    require_columns(subgroup or (), further, f"{table}, --subgroup")
    figures, text = evaluate_into(
        out, site, graders, withdrawn, tuple(subgroup) if subgroup else None
    )
    if as_json:
        print(json.dumps(figures, indent=1))
    else:
        print(f"{text}\nReport: {out / REPORT_FILE}\n{NOTICE}")


def _graders(folders: list[Path], runtime: Runtime, fold: int | None) -> dict[str, Grader]:
    """Open bundles under their folders' names. Where those are alike, add a folder that differs."""
    graders = [Grader(open_for_grading(folder), runtime, fold) for folder in folders]
    places = [folder.resolve() for folder in folders]
    names = [file_name(place.name) for place in places]
    if len(set(names)) < len(names):
        shared = len(Path(os.path.commonpath(places)).parts)
        names = [
            file_name("_".join([*p.parent.parts[shared : shared + 1], p.name])) for p in places
        ]
    if len(set(names)) < len(names):
        raise BadParameter("two bundles have the same name.", param_hint="--against")
    for folder, grader in zip(folders, graders, strict=True):
        if grader.scale.grades != graders[0].scale.grades:
            raise UserError(
                f"{folder}: grades as {', '.join(grader.scale.grades)}, but {folders[0]} as "
                f"{', '.join(graders[0].scale.grades)}. To compare them, bring one to the "
                "other's scale with `acnegrade recalibrate --scale`."
            )
    return dict(zip(names, graders, strict=True))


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
    window: Windows = None,
    at: Annotated[str | None, Option(help="The visit of the main tables.")] = None,
    adjust: Annotated[
        list[str] | None, Option(help="A covariate's column, such as site. Repeat it for more.")
    ] = None,
    primary: Annotated[
        list[str] | None, Option(help="A primary endpoint's measure. Repeat it for co-primaries.")
    ] = None,
    effect: Annotated[
        str | None, Option(help="Plan the next trial for this difference, as in 10 or 20%.")
    ] = None,
    power: Annotated[float, Option(help="The power of that trial.")] = 0.9,
    arms: Annotated[Path | None, Option(help="A second table, of subject and arm.")] = None,
    real: RealValues = None,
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
    from acnegrade.longitudinal.endpoints import compute_endpoints
    from acnegrade.report.endpoints import NAMES, PAGE_FILE, endpoints_text, write_endpoints

    request = EndpointRequest(
        table=table / "visits.csv" if table.is_dir() else table,
        columns=_own_names(column or []),
        conditions=parse_conditions(where),
        scale=parse_scale(scale) if scale else None,
        first_grade=first_grade,
        timing=parse_timing(visits, date_format, baseline, window),
        control=control,
        arms=arms,
        real=real or (),
        on_off=on_off,
        keep_deferred=keep_deferred,
        at=at,
        adjust=adjust or (),
        primary=primary or (),
        effect=effect,
        power=power,
        withdrawn=find_withdrawn([table, out], configfile or ()),
    )
    OutputFolder(Path(str(request.table)).parent).recover()
    with OutputFolder(out) as output, output.replace("endpoints", NAMES) as staging:
        write_endpoints(result := compute_endpoints(request), staging)
    if as_json:
        print(json.dumps(with_format("endpoints", result), indent=1, allow_nan=False))
    else:
        print(f"{endpoints_text(result)}\nTables and plots: {out / PAGE_FILE}")


def _own_names(pairs: list[str]) -> dict[str, list[str]]:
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
