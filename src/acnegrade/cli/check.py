"""`acnegrade check`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from acnegrade.cli.options import Cache, Columns, ConfigFiles, column_names, runtime_for
from acnegrade.errors import UserError
from acnegrade.places import PROJECT_FILE
from acnegrade.progress import Progress

if TYPE_CHECKING:
    from acnegrade.cohorts.check import Checked
    from acnegrade.config.jobs import LabelsJob
    from acnegrade.workflow.sources import Source

COHORT = "checked"


def check(
    table: Annotated[
        Path | None,
        Argument(help="CSV, TSV, xlsx or Parquet. Without it: a folder for each grade."),
    ] = None,
    photos: Annotated[Path | None, Option(help="The folder of photos.")] = None,
    scale: Annotated[str | None, Option(help="hayashi (the default), pillsbury or iga.")] = None,
    first_grade: Annotated[
        int | None, Option(min=0, max=1, help="The number that means the lowest grade.")
    ] = None,
    column: Columns = None,
    sheet: Annotated[str | None, Option(help="The worksheet of an xlsx file.")] = None,
    boxes: Annotated[Path | None, Option(help="A folder or file of boxes.")] = None,
    configfile: ConfigFiles = None,
    show: Annotated[bool, Option("--print", help="Write the table as understood, as CSV.")] = False,
    cache: Cache = None,
) -> None:
    """List all problems of a cohort's files, or of the study here. Exits with 1 if it has any."""
    runtime_for(cache)
    Progress.stream = sys.stderr
    from acnegrade.config.files import of_project, with_shipped

    given = {"table": table, "scale": scale, "first_grade": first_grade, "boxes": boxes}
    given["sheet"] = sheet
    of_study = bool(configfile) or (photos is None and Path(PROJECT_FILE).exists())
    if photos is None and (not of_study or column or any(v is not None for v in given.values())):
        raise BadParameter("name the folder of photos.", param_hint="--photos")
    settings = of_project(configfile) if of_study else with_shipped()
    if photos is not None:
        settings = _with_one_cohort(settings, {**given, "folder": photos}, column or [])
    results = check_study(settings, cache, show, only_given=photos is not None)
    raise Exit(any(checked.remarks.problems for _, checked in results))


def check_study(
    settings: dict[str, Any], cache: Path | None, show: bool = False, only_given: bool = False
) -> "list[tuple[LabelsJob, Checked]]":
    """Check each of the user's cohorts, and print what is found."""
    from acnegrade.cohorts.check import check_cohort
    from acnegrade.cohorts.scan import scan
    from acnegrade.cohorts.understood import labels_table
    from acnegrade.sheets.text import counted
    from acnegrade.store.exports import csv_text

    sources, results = _sources(settings, only_given), []
    for source in sources:
        source.check()
        job = source.files
        checked = check_cohort(job, scan(job.folder, cache or {}, job.withdrawn), cache or {})
        remarks, out = checked.remarks, sys.stderr if show else sys.stdout
        if not checked.listed and not remarks.problems:
            remarks.problems.append(
                f"{job.table or job.folder}: no photo is listed. Give the cohort a table with a "
                "row for each photo, or a folder for each grade."
            )
        if show and not remarks.problems and source is sources[0]:
            sys.stdout.buffer.write(csv_text(*labels_table(checked.listings, job.scale)).encode())
        if len({row.grade for row in checked.listings.values()} - {None}) == 1:
            remarks.notices.append("all photos have one grade, so no model can learn from them.")
        lines = {
            "Notice": [*remarks.notices, *(giveaway.finding for giveaway in checked.giveaways)],
            "Left out": remarks.left_out,
            "Problem": remarks.problems,
        }
        for kind, texts in lines.items():
            out.writelines(f"{kind}: {text}\n" for text in texts)
        for name, rater in checked.raters.items():
            lesions = sum(map(len, rater.by_photo.values()))
            print(
                f"Boxes by {name}: {lesions}, on {counted(len(rater.by_photo), 'photo')}.", file=out
            )
        count = len(remarks.problems)
        verdict = counted(count, "problem") if count else "no problems"
        if remarks.left_out and not count:
            verdict = f"usable without the {counted(len(remarks.left_out), 'item')} left out"
        listed = counted(checked.listed, "photo")
        print(f"{job.table or job.folder}: {listed} listed, {verdict}.", file=out)
        results.append((job, checked))
    return results


def _with_one_cohort(
    settings: dict[str, Any], given: dict[str, Any], columns: list[str]
) -> dict[str, Any]:
    from acnegrade.config.keys import known_name, merge, nearest

    scales = settings["scales"]
    if given["scale"] and known_name(given["scale"], scales) not in scales:
        raise BadParameter(f"no such scale {nearest(given['scale'], scales)}", param_hint="--scale")
    cohort = {key: value for key, value in given.items() if value is not None}
    cohort["columns"] = column_names(columns)
    changes = {"cohorts": {COHORT: cohort}, "defaults": {"model": {"cohort": COHORT}}}
    return merge(settings, {**changes, "data": ".", "run": ["global"], "study": COHORT})


def _sources(settings: dict[str, Any], only_given: bool) -> list["Source"]:
    from acnegrade.workflow.load import load_config
    from acnegrade.workflow.study import Study

    sources = Study(load_config(settings)).sources
    real = [
        s
        for name, s in sources.items()
        if not s.cohort.synthetic and (name == COHORT or not only_given)
    ]
    if not real:
        raise UserError("The config names no cohort of your own.")
    return real
