"""The commands that set a study up: init and check."""

import re
import shlex
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Annotated, Any

import yaml
from typer import Argument, BadParameter, Exit, Option

from acnegrade import schema
from acnegrade.api.options import (
    CacheFolder,
    ColumnPairs,
    ConfigFiles,
    FirstGrade,
    RealValues,
    ScaleName,
    parse_columns,
    start_runtime,
)
from acnegrade.cohorts.discovery import PICTURE_SUFFIXES, find_names, no_photos_error
from acnegrade.cohorts.intake import CheckedCohort, check_cohort, labels_table
from acnegrade.cohorts.scan import scan
from acnegrade.cohorts.sniffing import grades_written, sniff_columns, sniff_scale
from acnegrade.detectors.spec import Detector
from acnegrade.errors import UserError, some
from acnegrade.files import PIPELINE, PROJECT_FILE
from acnegrade.jobs import LabelsJob
from acnegrade.methods.spec import Method
from acnegrade.progress import Progress
from acnegrade.settings import (
    did_you_mean,
    match_name,
    merge,
    parse_scale,
    project_settings,
    shipped_scales,
    shipped_settings,
)
from acnegrade.store.output_folder import refuse_inside_bundle
from acnegrade.store.sheet import read_sheet
from acnegrade.text import counted, csv_text
from acnegrade.workflow.load import load_config
from acnegrade.workflow.study import Study

COHORT = "checked"  # the name of a cohort that is given by options
HEADING = "# Your settings. defaults.yaml lists them all, and configs/ has examples.\n"
STARTER = """\
# As it stands, `acnegrade run` runs the synthetic demo.
device: auto

# cohorts:
#   clinic:
#     folder: clinic/photos
#     table: clinic/grades.csv
"""

BoxFiles = Annotated[Path | None, Option(help="A folder or file of boxes.")]
Worksheet = Annotated[str | None, Option(help="The worksheet of an xlsx file.")]


def init(
    folder: Annotated[Path, Argument(help="It is made if it is not there.")],
    table: Annotated[
        Path | None, Option(help="Your grades. Without it: a folder of photos for each grade.")
    ] = None,
    photos: Annotated[Path | None, Option(help="Your photos. Without them: the demo.")] = None,
    boxes: BoxFiles = None,
    scale: ScaleName = None,
    first_grade: FirstGrade = None,
    column: ColumnPairs = None,
    sheet: Worksheet = None,
    real: RealValues = None,
) -> None:
    """Start a study: write its settings from your files, and check them."""
    refuse_inside_bundle(folder)
    run_it = f"`acnegrade run {shlex.quote(str(folder))}`"
    if photos is None:
        if table or boxes or scale or column or sheet or real or first_grade is not None:
            raise BadParameter("name the folder of photos.", param_hint="--photos")
        start_project(folder)
        print(f"Wrote {folder / PROJECT_FILE}. {run_it} runs the demo.")
        return
    if folder.resolve().is_relative_to(photos.resolve()):
        raise UserError(f"{folder}: lies among the photos. Name a place outside {photos}.")
    start_runtime(None)
    paths = {"folder": photos, "table": table, "boxes": boxes}
    cohort: dict[str, Any] = {
        key: _path_in_settings(folder, path) for key, path in paths.items() if path
    }
    cohort |= {"sheet": sheet} if sheet else {}
    cohort |= {"real_values": real} if real else {}
    cohort |= {"first_grade": first_grade} if first_grade is not None else {}
    written = start_project(
        folder, _sniff_settings(_cohort_name(folder), cohort, photos, table, scale, column)
    )
    print(f"Wrote {folder / PROJECT_FILE}:\n\n{textwrap.indent(written, '  ')}")
    with chdir(folder):
        settings = project_settings([])
        [(job, checked)] = _check_cohorts(settings, Path(settings["cache"]))
    if checked.remarks.problems:
        print(f"Mend them, or {folder / PROJECT_FILE}. Then run `acnegrade check` in that folder.")
        raise Exit(1)
    grades = Counter(row.grade for row in checked.listings.values())
    tally = (f"{grades[n]} {name}" for n, name in enumerate(job.scale.grades))
    print(f"Photos by grade: {', '.join(tally)}.")
    if checked.listed_subjects:
        print(f"They show {counted(checked.listed_subjects, 'subject')}.")
    else:
        print("No column says which patient a photo shows. If one does, add it as `subject`.")
    print(f"If that is right, {run_it} trains and tests the models.")


def check(
    table: Annotated[
        Path | None,
        Argument(help="CSV, TSV, xlsx or Parquet. Without it: a folder for each grade."),
    ] = None,
    photos: Annotated[Path | None, Option(help="The folder of photos.")] = None,
    scale: Annotated[str | None, Option(help="hayashi (the default), pillsbury or iga.")] = None,
    first_grade: FirstGrade = None,
    column: ColumnPairs = None,
    sheet: Worksheet = None,
    real: RealValues = None,
    boxes: BoxFiles = None,
    configfile: ConfigFiles = None,
    show: Annotated[bool, Option("--print", help="Write the table as understood, as CSV.")] = False,
    cache: CacheFolder = None,
) -> None:
    """List all problems of a cohort's files, or of the study here. Exits with 1 if it has any."""
    start_runtime(cache)
    Progress.stream = sys.stderr
    given: dict[str, Any] = {"table": table, "scale": scale, "first_grade": first_grade}
    given |= {"boxes": boxes, "sheet": sheet, "real_values": real or None}
    in_study = bool(configfile) or (photos is None and Path(PROJECT_FILE).exists())
    if photos is None and (not in_study or column or any(v is not None for v in given.values())):
        raise BadParameter("name the folder of photos.", param_hint="--photos")
    settings = project_settings(configfile) if in_study else shipped_settings()
    if photos is not None:
        settings = _with_one_cohort(settings, {**given, "folder": photos}, column or [])
    results = _check_cohorts(settings, cache, show, only_given=photos is not None)
    raise Exit(any(checked.remarks.problems for _, checked in results))


def _check_cohorts(
    settings: dict[str, Any], cache: Path | None, show: bool = False, only_given: bool = False
) -> list[tuple[LabelsJob, CheckedCohort]]:
    """Check each of the user's cohorts, and print what is found."""
    sources = [
        source
        for name, source in Study(load_config(settings)).sources.items()
        if not source.cohort.synthetic and (name == COHORT or not only_given)
    ]
    if not sources:
        raise UserError("The config names no cohort of your own.")
    results = []
    for source in sources:
        source.check()
        job = source.files
        checked = check_cohort(job, scan(job.folder, cache or {}, job.withdrawn), cache or {})
        remarks, out = checked.remarks, sys.stderr if show else sys.stdout
        if not checked.listed and not remarks.problems:
            remarks.add(
                "problem",
                f"{job.table or job.folder}: no photo is listed. Give the cohort a table with a "
                "row for each photo, or a folder for each grade.",
            )
        if show and not remarks.problems and source is sources[0]:
            sys.stdout.buffer.write(csv_text(*labels_table(checked.listings, job.scale)).encode())
        if len({row.grade for row in checked.listings.values()} - {None}) == 1:
            remarks.add("notice", "all photos have one grade, so no model can learn from them.")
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
    scales = settings["scales"]
    if given["scale"] and match_name(given["scale"], scales) not in scales:
        raise BadParameter(
            f"no such scale {did_you_mean(given['scale'], scales)}", param_hint="--scale"
        )
    cohort = {key: value for key, value in given.items() if value is not None}
    cohort["columns"] = parse_columns(columns)
    changes = {"cohorts": {COHORT: cohort}, "defaults": {"model": {"cohort": COHORT}}}
    return merge(settings, {**changes, "data": ".", "run": ["global"], "study": COHORT})


def start_project(folder: Path, settings: Mapping[str, Any] | None = None) -> str:
    """Write a study's files, and return its settings as they were written."""
    text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True) if settings else STARTER
    names = (PROJECT_FILE, "defaults.yaml", "configs", "profiles")
    if taken := [name for name in names if (folder / name).exists()]:
        raise UserError(f"{folder / taken[0]}: exists already. Name another folder.")
    for name in ("configs", "profiles"):
        shutil.copytree(PIPELINE / name, folder / name)
    (folder / "defaults.yaml").write_text(_defaults_text(), "utf-8")
    (folder / PROJECT_FILE).write_text(HEADING + text, "utf-8")
    return text


def _defaults_text() -> str:
    """Return config.yaml, and below it what each kind of model or detector reads."""
    kinds = {
        name: kind.model_validate({}).model_dump(mode="json", exclude={"cohort", "ablates"})
        for name, kind in {**Method.kinds(), **Detector.kinds()}.items()
    }
    shipped = (PIPELINE / "config.yaml").read_text("utf-8")
    own = textwrap.indent(yaml.safe_dump({"what each kind reads": kinds}, sort_keys=False), "# ")
    return f"# A copy to read. Changes go in study.yaml.\n\n{shipped}\n{own}"


def _sniff_settings(
    name: str,
    cohort: dict[str, Any],
    folder: Path,
    table: Path | None,
    scale: str | None,
    pairs: list[str] | None,
) -> dict[str, Any]:
    """Return the study's settings, with the columns and the scale that the user did not name."""
    scales = shipped_scales()
    files = find_names(folder, PICTURE_SUFFIXES)
    if not (photos := [Path(file).relative_to(folder).as_posix() for file in files]):
        raise no_photos_error(folder)
    sheet, columns = None, parse_columns(pairs)
    if table:
        sheet = read_sheet(table, schema.Columns.from_names(columns).names, cohort.get("sheet"))
        columns = sniff_columns(sheet, photos, columns, scales)
        if not ({"grade", "count"} & columns.keys() or "boxes" in cohort):
            raise UserError(
                f"{table}: which of the columns {some(list(sheet.columns.values()), most=12)} "
                "holds the grade? Name it: --column grade=NAME."
            )
        cohort["columns"] = {
            k: names[0] if len(names) == 1 else names for k, names in columns.items()
        }
    heading = schema.Columns.from_names(columns)["grade"]
    grades = grades_written(sheet, heading, photos)
    if not (scale := scale or sniff_scale(grades, heading, scales)):
        raise UserError(
            f"{table or folder}: its grades ({some(sorted(set(grades))) or 'none'}) do not tell "
            f"their scale. Name it with --scale: {', '.join(scales)}, or your own grades, rising, "
            "with commas between."
        )
    chosen = parse_scale(scale)
    cohort["scale"] = next((key for key in scales if scales[key].grades == chosen.grades), "own")
    own = {"scales": {"own": {"grades": chosen.grades, "count_limits": None}}}
    return {"cohorts": {name: cohort}} | (own if cohort["scale"] == "own" else {})


def _cohort_name(folder: Path) -> str:
    """Return the cohort's name, which also names the folder of its results."""
    name = "-".join(re.findall("[a-z0-9_]+", folder.resolve().name.lower())).strip("_")
    return "cohort" if name in ("", "cache", "demo", "demo_external") else name


def _path_in_settings(folder: Path, path: Path) -> str:
    """Make a path relative if it lies in the study's folder, so that it moves with that."""
    if not path.exists():
        raise UserError(f"{path}: no such file or folder.")
    home, place = folder.resolve(), path.resolve()
    return (place.relative_to(home) if place.is_relative_to(home) else place).as_posix()
