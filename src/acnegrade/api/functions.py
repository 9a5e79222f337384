"""`acnegrade.evaluate` and `acnegrade.endpoints`, whose options are also their commands'."""

import logging
import os
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

from acnegrade.api.arguments import takes_python_values
from acnegrade.api.options import (
    Baseline,
    BundleFolder,
    ColumnPairs,
    ConfigFiles,
    DateFormat,
    Device,
    FirstGrade,
    OneFold,
    OptionError,
    RealValues,
    ScaleName,
    VisitOrder,
    Where,
    Windows,
    parse_columns,
    parse_conditions,
    parse_timing,
)
from acnegrade.cohorts.grades import scale_advice
from acnegrade.cohorts.labelled_table import RowFilter
from acnegrade.cohorts.withdrawn import find_withdrawn
from acnegrade.errors import UserError
from acnegrade.inference.grader import Grader, open_for_grading
from acnegrade.inference.site_table import SiteTable, file_name, site_cohort
from acnegrade.longitudinal.measures import measure_kind
from acnegrade.longitudinal.visit_sheet import KEYS, EndpointRequest
from acnegrade.runtime import Runtime, usable_cores
from acnegrade.settings import parse_scale
from acnegrade.store.frames import Frame
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.records import Record, with_format
from acnegrade.text import normalise_name


@takes_python_values
def evaluate(
    bundle: BundleFolder,
    table: Annotated[
        Path | Frame, Argument(help="With the columns image, grade and, if known, subject.")
    ],
    *,
    out: Path | None = None,
    photos: Annotated[
        Path | None, Option(help="The folder of your photos. Without it: the table's.")
    ] = None,
    against: Annotated[
        list[Path] | None, Option(help="Another bundle, to compare on the same photos.")
    ] = None,
    columns: ColumnPairs = None,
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
    device: Device = "auto",
    cache: Annotated[
        Path | None, Option(envvar="ACNEGRADE_CACHE", help="Without it: cache/ in --out.")
    ] = None,
    configfile: ConfigFiles = None,
) -> Record:
    """Test a bundle on graded photos, whose table is a file or a pandas or Polars frame.

    Return what `--json` prints, with each photo's row under `predictions` and the command's text
    under `summary`. Only with `out` is a report written.
    """
    from acnegrade.evaluation.subgroups import require_columns
    from acnegrade.report.evaluation import evaluate_into

    path = Path(str(table))
    cohort = site_cohort(
        path,
        photos or path.parent,
        columns=parse_columns(columns),
        sheet=sheet or None,
        first_grade=first_grade,
        real_values=real or (),
        grade_is_of="visit" if by_visit else "auto",
        source=source or None,
        note=note or None,
    )
    places = [bundle, *(against or ()), path, cohort.folder, out or path]
    withdrawn = find_withdrawn(places, configfile or ())
    wanted = RowFilter(withdrawn, parse_conditions(where))
    frame = table if isinstance(table, Frame) else None
    with TemporaryDirectory() as scratch:
        runtime = Runtime(cache or (out or Path(scratch)) / "cache", device, min(8, usable_cores()))
        graders = _graders([bundle, *(against or ())], runtime, fold)
        own = next(iter(graders.values())).scale
        if scale and parse_scale(scale).grades != own.grades:
            raise UserError(
                f"{table}: is on another scale. {scale_advice(own, shlex.quote(scale))}"
            )
        site = SiteTable.read(cohort, own, wanted, runtime.cache, bool(scale), frame)
        for notice in [*site.checked.remarks.notices, *site.checked.remarks.left_out]:
            logging.getLogger(__name__).warning("Notice: %s", notice)
        further = next(iter(site.checked.listings.values())).columns
        require_columns(subgroup or (), further, f"{table}, --subgroup")
        return evaluate_into(out, site, graders, withdrawn, tuple(subgroup) if subgroup else None)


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
        raise OptionError("two bundles have the same name.", param_hint="--against")
    for folder, grader in zip(folders, graders, strict=True):
        if grader.scale.grades != graders[0].scale.grades:
            raise UserError(
                f"{folder}: grades as {', '.join(grader.scale.grades)}, but {folders[0]} as "
                f"{', '.join(graders[0].scale.grades)}. To compare them, bring one to the "
                "other's scale with `acnegrade recalibrate --scale`."
            )
    return dict(zip(names, graders, strict=True))


@takes_python_values
def endpoints(
    table: Annotated[
        Path | Frame,
        Argument(help="visits.csv, or any table of subject, visit, arm, grade and count."),
    ],
    *,
    control: Annotated[str | None, Option(help="The arm that the others are set against.")] = None,
    out: Path | None = None,
    scale: ScaleName = None,
    first_grade: FirstGrade = None,
    columns: Annotated[
        list[str] | None,
        Option(
            "--column",
            help="Your name for a column, as in arm=Group. Repeat score or count for a mean.",
        ),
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
    arms: Annotated[Path | Frame | None, Option(help="A second table, of subject and arm.")] = None,
    real: RealValues = None,
    on_off: Annotated[
        bool, Option("--on-off", help="Compare each person with themselves.")
    ] = False,
    keep_deferred: Annotated[
        bool, Option("--keep-deferred", help="Use the visits that the model deferred.")
    ] = False,
    configfile: ConfigFiles = None,
) -> Record:
    """Analyse a trial, whose table is a file or a pandas or Polars frame.

    Return what `--json` prints. Only with `out` are the page, tables and plots written.
    """
    from acnegrade.longitudinal.endpoints import compute_endpoints
    from acnegrade.report.reviewed_tables import update_tables

    table = table / "visits.csv" if isinstance(table, Path) and table.is_dir() else table
    place = Path(str(table))
    request = EndpointRequest(
        table=table,
        columns=_own_names(columns or []),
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
        withdrawn=find_withdrawn([place, out or place], configfile or ()),
    )
    OutputFolder(place.parent).recover()
    if place.name == "visits.csv":
        update_tables(place.parent)
    if out is None:
        return with_format("endpoints", compute_endpoints(request))
    from acnegrade.report.endpoints import NAMES, write_endpoints

    with OutputFolder(out) as output, output.replace("endpoints", NAMES) as staging:
        write_endpoints(result := compute_endpoints(request), staging)
    return with_format("endpoints", result)


def _own_names(pairs: list[str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for pair in pairs:
        written, _, name = pair.partition("=")
        key = normalise_name(written).replace(" ", "_")
        if not (name.strip() and (key in KEYS or measure_kind(key))):
            raise OptionError(
                f"write `{pair}` as KEY=NAME, where KEY is {', '.join(KEYS)}, grade, score, count "
                "or count_TYPE. The last four may start with clinician_.",
                param_hint="--column",
            )
        if key in names and measure_kind(key) not in ("score", "count"):
            raise OptionError(f"`{key}` is given twice.", param_hint="--column")
        names.setdefault(key, []).append(name.strip())
    return names
