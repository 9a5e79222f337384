"""`acnegrade evaluate`."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from acnegrade.cli.grade import BundleFolder, OneFold
from acnegrade.cli.options import (
    Columns,
    ConfigFiles,
    Device,
    FirstGrade,
    ScaleName,
    Where,
    column_names,
    conditions,
    runtime_for,
)
from acnegrade.errors import NOTICE, UserError
from acnegrade.progress import Progress

if TYPE_CHECKING:
    from acnegrade.grading.assessor import Assessor
    from acnegrade.runtime import Runtime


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
    column: Columns = None,
    where: Where = None,
    sheet: Annotated[str | None, Option(help="The worksheet of an xlsx file.")] = None,
    scale: ScaleName = None,
    first_grade: FirstGrade = None,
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
    runtime = runtime_for(cache or out / "cache", device)
    Progress.style = "bar"
    from acnegrade.cohorts.grades import advice
    from acnegrade.cohorts.withdrawn import find_withdrawn
    from acnegrade.config.files import scale_from
    from acnegrade.evaluation.subgroups import require_columns
    from acnegrade.validation.outputs import REPORT_FILE, evaluate_into
    from acnegrade.validation.site_table import SiteTable, site_cohort

    assessors = _assessors([bundle, *(against or ())], runtime, fold)
    own = next(iter(assessors.values())).scale
    if scale and scale_from(scale).grades != own.grades:
        raise UserError(f"{table}: is on another scale. {advice(own, shlex.quote(scale))}")
    cohort = site_cohort(
        table,
        photos or table.parent,
        columns=column_names(column),
        sheet=sheet or None,
        first_grade=first_grade,
        grade_is_of="visit" if by_visit else "auto",
        source=source or None,
        note=note or None,
    )
    site = SiteTable.read(cohort, own, conditions(where), runtime.cache, bool(scale))
    for notice in [*site.checked.remarks.notices, *site.checked.remarks.left_out]:
        print(f"Notice: {notice}", file=sys.stderr)
    further = next(iter(site.checked.listings.values())).columns
    require_columns(subgroup or (), further, f"{table}, --subgroup")
    places = [bundle, *(against or ()), table, cohort.folder, out]
    withdrawn = find_withdrawn(places, configfile or ())
    figures, text = evaluate_into(
        out, site, assessors, withdrawn, tuple(subgroup) if subgroup else None
    )
    if as_json:
        print(json.dumps(figures, indent=1))
    else:
        print(f"{text}\nReport: {out / REPORT_FILE}\n{NOTICE}")


def _assessors(folders: list[Path], runtime: "Runtime", fold: int | None) -> "dict[str, Assessor]":
    """By their folders' names. Where those are alike, with the first folder that differs."""
    from acnegrade.grading.assessor import Assessor, open_automatic
    from acnegrade.validation.site_table import file_name

    assessors, places = (
        [Assessor(open_automatic(f), runtime, fold) for f in folders],
        [f.resolve() for f in folders],
    )
    names = [file_name(place.name) for place in places]
    if len(set(names)) < len(names):
        shared = len(Path(os.path.commonpath(places)).parts)
        names = [
            file_name("_".join([*p.parent.parts[shared : shared + 1], p.name])) for p in places
        ]
    if len(set(names)) < len(names):
        raise BadParameter("two bundles have the same name.", param_hint="--against")
    for folder, assessor in zip(folders, assessors, strict=True):
        if assessor.scale.grades != assessors[0].scale.grades:
            raise UserError(
                f"{folder}: grades as {', '.join(assessor.scale.grades)}, but {folders[0]} as "
                f"{', '.join(assessors[0].scale.grades)}. To compare them, bring one to the "
                "other's scale with `acnegrade recalibrate --scale`."
            )
    return dict(zip(names, assessors, strict=True))
