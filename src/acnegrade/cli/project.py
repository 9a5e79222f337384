"""`acnegrade init` and `acnegrade run`."""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from collections import Counter
from contextlib import chdir
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Exit, Option

from acnegrade.cli.check import check_study
from acnegrade.cli.options import Columns, FirstGrade, ScaleName, column_names, runtime_for
from acnegrade.errors import UserError, some
from acnegrade.places import PROJECT_FILE
from acnegrade.store.output_folder import refuse_inside_bundle
from acnegrade.workflow.launch import snakemake_command, start_project
from acnegrade.workflow.terminal import BRIEF

PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True}


def init(
    folder: Annotated[Path, Argument(help="It is made if it is not there.")],
    table: Annotated[
        Path | None, Option(help="Your grades. Without it: a folder of photos for each grade.")
    ] = None,
    photos: Annotated[Path | None, Option(help="Your photos. Without them: the demo.")] = None,
    boxes: Annotated[Path | None, Option(help="A folder or file of boxes.")] = None,
    scale: ScaleName = None,
    first_grade: FirstGrade = None,
    column: Columns = None,
    sheet: Annotated[str | None, Option(help="The worksheet of an xlsx file.")] = None,
) -> None:
    """Start a study: write its settings from your files, and check them."""
    refuse_inside_bundle(folder)
    run_it = f"`acnegrade run {shlex.quote(str(folder))}`"
    if photos is None:
        if table or boxes or scale or column or sheet or first_grade is not None:
            raise BadParameter("name the folder of photos.", param_hint="--photos")
        start_project(folder)
        print(f"Wrote {folder / PROJECT_FILE}. {run_it} runs the demo.")
        return
    if folder.resolve().is_relative_to(photos.resolve()):
        raise UserError(f"{folder}: lies among the photos. Name a place outside {photos}.")
    runtime_for(None)
    from acnegrade.config.files import of_project
    from acnegrade.sheets.text import counted

    paths = {"folder": photos, "table": table, "boxes": boxes}
    cohort: dict[str, Any] = {key: _seen_from(folder, path) for key, path in paths.items() if path}
    cohort |= {"sheet": sheet} if sheet else {}
    cohort |= {"first_grade": first_grade} if first_grade is not None else {}
    written = start_project(folder, _settings(_name(folder), cohort, photos, table, scale, column))
    print(f"Wrote {folder / PROJECT_FILE}:\n\n{textwrap.indent(written, '  ')}")
    with chdir(folder):
        settings = of_project([])
        [(job, checked)] = check_study(settings, Path(settings["cache"]))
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


def run(
    context: Context,
    resume: Annotated[
        bool, Option("--resume", help="First lift the lock that a killed run left.")
    ] = False,
) -> None:
    """Run the study in the folder that you name first, or else the one here. Targets and other
    options go to Snakemake."""
    arguments = list(context.args)
    if arguments and Path(arguments[0], PROJECT_FILE).is_file():
        os.chdir(arguments.pop(0))
    command = snakemake_command(arguments)
    if resume:
        subprocess.run([*command, "--unlock"], check=False)  # if it fails, the run says why
    elif any(Path(".snakemake/locks").glob("*.lock")):
        advice = "A run has locked this folder. If it was killed, use `acnegrade run --resume`."
        print(advice, file=sys.stderr, flush=True)
    os.execve(command[0], command, os.environ | {BRIEF: "1"})


def _settings(
    name: str,
    cohort: dict[str, Any],
    folder: Path,
    table: Path | None,
    scale: str | None,
    pairs: list[str] | None,
) -> dict[str, Any]:
    """Return the study's settings, with the columns and the scale that the user did not name."""
    from acnegrade.cohorts.sniffing import grades_written, sniff_columns, sniff_scale
    from acnegrade.config.columns import Columns
    from acnegrade.config.files import scale_from, with_shipped
    from acnegrade.files import PICTURE_SUFFIXES, find_names, no_photos
    from acnegrade.scale import Scale
    from acnegrade.sheets.sheet import read_sheet

    scales = {key: Scale(**values) for key, values in with_shipped()["scales"].items()}
    files = find_names(folder, PICTURE_SUFFIXES)
    if not (photos := [Path(file).relative_to(folder).as_posix() for file in files]):
        raise no_photos(folder)
    sheet, columns = None, column_names(pairs)
    if table:
        sheet = read_sheet(table, Columns.from_names(columns).names, cohort.get("sheet"))
        columns = sniff_columns(sheet, photos, columns, scales)
        if not ({"grade", "count"} & columns.keys() or "boxes" in cohort):
            raise UserError(
                f"{table}: which of the columns {some(list(sheet.columns.values()), most=12)} "
                "holds the grade? Name it: --column grade=NAME."
            )
        cohort["columns"] = {
            k: names[0] if len(names) == 1 else names for k, names in columns.items()
        }
    heading = Columns.from_names(columns)["grade"]
    grades = grades_written(sheet, heading, photos)
    if not (scale := scale or sniff_scale(grades, heading, scales)):
        raise UserError(
            f"{table or folder}: its grades ({some(sorted(set(grades))) or 'none'}) do not tell "
            f"their scale. Name it with --scale: {', '.join(scales)}, or your own grades, rising, "
            "with commas between."
        )
    chosen = scale_from(scale)
    cohort["scale"] = next((key for key in scales if scales[key].grades == chosen.grades), "own")
    own = {"scales": {"own": {"grades": chosen.grades, "count_limits": None}}}
    return {"cohorts": {name: cohort}} | (own if cohort["scale"] == "own" else {})


def _name(folder: Path) -> str:
    """Return the cohort's name, which also names the folder of its results."""
    name = "-".join(re.findall("[a-z0-9_]+", folder.resolve().name.lower())).strip("_")
    return "cohort" if name in ("", "cache", "demo", "demo_external") else name


def _seen_from(folder: Path, path: Path) -> str:
    """Files inside the study's folder move with it. Others stay where they are."""
    if not path.exists():
        raise UserError(f"{path}: no such file or folder.")
    home, place = folder.resolve(), path.resolve()
    return (place.relative_to(home) if place.is_relative_to(home) else place).as_posix()
