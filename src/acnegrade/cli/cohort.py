"""The commands on a cohort's photos: audit, register and draft."""

import glob
import json
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from acnegrade import jobs
from acnegrade.api.options import (
    CacheFolder,
    ColumnPairs,
    ConfigFiles,
    Device,
    parse_columns,
    start_runtime,
)
from acnegrade.cli.drafts import write_bundle_round, write_round
from acnegrade.cohorts.discovery import passed_over, passed_over_notices
from acnegrade.cohorts.duplicates import (
    DUPLICATES_FILE,
    GROUPS_FILE,
    export_duplicates,
    find_duplicates,
)
from acnegrade.cohorts.photos import Photo, read_photo
from acnegrade.cohorts.registration import draw_fit, judge_fit, measure_fit
from acnegrade.cohorts.scan import scan
from acnegrade.cohorts.withdrawn import find_withdrawn
from acnegrade.errors import UserError
from acnegrade.features.embeddings import write_thumbnails
from acnegrade.files import digest
from acnegrade.inference.grader import Grader, open_for_grading
from acnegrade.runtime import Runtime
from acnegrade.settings import project_settings, shipped_settings
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.tables import Duplicate
from acnegrade.text import counted, write_csv
from acnegrade.workflow.config import Config
from acnegrade.workflow.load import load_config
from acnegrade.workflow.study import Study

UNREADABLE_FILE = "unreadable.csv"


def audit(
    folders: Annotated[list[Path], Argument(help="Folders of photos.")],
    out: Annotated[Path, Option(help="Gets duplicates.csv, groups.csv and unreadable.csv.")],
    exact_only: Annotated[
        bool, Option("--exact-only", help="Find identical files only. This needs no weights.")
    ] = False,
    configfile: ConfigFiles = None,
    cache: CacheFolder = None,
) -> None:
    """Find identical photos, altered copies and other shots of one face, in and across folders."""
    runtime = start_runtime(cache)
    config = load_config(shipped_settings(configfile or ()))
    folders = _outermost(folders)
    if inside := [folder for folder in folders if out.resolve().is_relative_to(folder.resolve())]:
        raise UserError(f"{out}: lies inside {inside[0]}, which is only ever read.")
    withdrawn = find_withdrawn([*folders, out], configfile or ())
    names = DUPLICATES_FILE, GROUPS_FILE, UNREADABLE_FILE
    with OutputFolder(out) as output, output.replace("audit", names) as staging:
        runtime = replace(runtime, cache=cache or output.scratch / "cache")
        scans = {str(folder): scan(folder, runtime.cache, withdrawn) for folder in folders}
        photos = {name: [*found.photos.values()] for name, found in scans.items() if found.photos}
        pairs = _duplicates(photos, config, exact_only, runtime, output.scratch)
        export_duplicates(pairs, staging)
        unreadable = [
            [f"{name}/{photo}", problem]
            for name, found in scans.items()
            for photo, problem in found.unreadable.items()
        ]
        others = passed_over(folders)
        rows = [[str(file).encode(errors="replace").decode(), why] for file, why in others.items()]
        write_csv(staging / UNREADABLE_FILE, ["image", "problem"], unreadable + rows)

    for _, problem in unreadable:
        print(f"Not searched: {problem}")
    for notice in passed_over_notices(others):
        print(notice)
    kinds = Counter(pair["kind"] for pair in pairs)
    tally = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items())) or "none"
    searched = counted(sum(map(len, photos.values())), "photo")
    print(f"{searched}. Pairs: {tally}. See {out / DUPLICATES_FILE}")


def _duplicates(
    photos: dict[str, list[Photo]],
    config: Config,
    exact_only: bool,
    runtime: Runtime,
    scratch: Path,
) -> list[Duplicate]:
    thumbnails = {}
    if photos and config.audit.near_duplicates and not exact_only:
        from acnegrade.features.pretrained import fetch_encoder  # it loads torch

        encoder = config.encoders[config.audit.encoder]
        fetch_encoder(jobs.EncoderWeightsJob.from_settings(encoder), scratch / "weights")
        for number, name in enumerate(photos):
            thumbnails[name] = scratch / str(number)
            write_thumbnails(encoder, runtime, photos[name], scratch / "weights", thumbnails[name])
    return find_duplicates(
        photos, thumbnails, config.audit.neighbours, runtime.cache, runtime.threads
    )


def _outermost(folders: list[Path]) -> list[Path]:
    """Drop a folder that is named twice or lies in another, whose photos would copy themselves."""
    places = {folder.resolve(): folder for folder in folders}
    return [folder for place, folder in places.items() if not places.keys() & set(place.parents)]


def register(
    crop: Annotated[Path, Argument(help="What a rater drew on.")],
    photo: Annotated[Path, Argument(help="The whole photo.")],
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    picture: Annotated[Path | None, Option(help="Draw the fit into this PNG or JPEG.")] = None,
    strict: Annotated[bool, Option("--strict", help="Exit with 3 on a refusal.")] = False,
    configfile: ConfigFiles = None,
) -> None:
    """Find a crop's place on its photo, and accept or refuse the fit."""
    if picture and picture.resolve() in (crop.resolve(), photo.resolve()):
        raise UserError(f"{picture}: is one of the inputs. Give the picture another name.")
    limits = load_config(shipped_settings(configfile or ())).registration
    images = read_photo(crop), read_photo(photo)
    with ExitStack() as stack:
        if picture:
            output = stack.enter_context(OutputFolder(picture.parent))
            command, names = f"register-{digest(picture.name)[:12]}", [glob.escape(picture.name)]
            picture = stack.enter_context(output.replace(command, names)) / picture.name
        fit = judge_fit(measure_fit(*images, limits.max_side), limits)
        if picture:
            draw_fit(*images, fit, picture)
    if as_json:
        print(json.dumps(fit))
    else:
        print("Accepted." if fit["accepted"] else f"Refused: {fit['reason']}.")
        for name, value in list(fit.items())[2:]:
            if value is not None:
                print(f"  {name}: {round(value, 3) if isinstance(value, float) else value}")
    raise Exit(3 if strict and not fit["accepted"] else 0)


def draft(
    photos: Annotated[int, Argument(min=1, help="How many photos to pick.")],
    model: Annotated[
        str | None, Option(help="Whose boxes. Without it: the first of `run` that finds lesions.")
    ] = None,
    bundle: Annotated[
        Path | None, Option(help="Take the boxes from this bundle, and not from a study.")
    ] = None,
    folder: Annotated[Path | None, Option("--photos", help="With --bundle: your photos.")] = None,
    out: Annotated[Path | None, Option(help="With --bundle: the folder for all rounds.")] = None,
    table: Annotated[
        Path | None, Option(help="With --bundle: has image and subject, if people come up twice.")
    ] = None,
    column: ColumnPairs = None,
    device: Device = "auto",
    configfile: ConfigFiles = None,
) -> None:
    """Pick photos to box, and export them with a model's boxes for Label Studio and CVAT."""
    if bundle and folder and out and not model:
        grader = Grader(open_for_grading(bundle), start_runtime(None, device), cached=False)
        withdrawn = find_withdrawn([bundle, folder, out, table or out], configfile or ())
        columns = parse_columns(column)
        made = write_bundle_round(grader, folder, table, columns, out, photos, withdrawn)
    elif bundle or folder or out or table or column:
        raise BadParameter("--bundle, --photos and --out go together, and without --model.")
    else:
        made = write_round(Study(load_config(project_settings(configfile))), model, photos)
    picked = counted(len(made.drafts), "photo")
    boxes = sum(len(draft.boxes) for draft in made.drafts)
    print(f"Wrote {made.folder}: {picked}, with {boxes} model-labelled boxes by {made.model}.")
    if len(made.drafts) < photos:
        print("No more training photos are left to box.")
    if made.learnt != "boxes":
        guessed = ", and their number is only a guess" if made.learnt == "grades" else ""
        print(f"The model has seen no boxes, so its own have one size{guessed}.")
    print(
        "Correct them in Label Studio or CVAT. Then save the tool's export beside your own files, "
        + (
            "and give it to `acnegrade finetune` as --boxes."
            if bundle
            else "add it to the cohort's `boxes`, and run again."
        )
    )
