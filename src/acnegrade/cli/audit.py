"""`acnegrade audit`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from acnegrade.cli.options import Cache, ConfigFiles, runtime_for
from acnegrade.errors import UserError
from acnegrade.files import passed_over, passed_over_notices
from acnegrade.runtime import Runtime

if TYPE_CHECKING:
    from acnegrade.cohorts.photos import Photo
    from acnegrade.store.tables import Duplicate
    from acnegrade.workflow.config import Config

UNREADABLE_FILE = "unreadable.csv"


def audit(
    folders: Annotated[list[Path], Argument(help="Folders of photos.")],
    out: Annotated[Path, Option(help="Gets duplicates.csv, groups.csv and unreadable.csv.")],
    exact_only: Annotated[
        bool, Option("--exact-only", help="Find identical files only. This needs no weights.")
    ] = False,
    configfile: ConfigFiles = None,
    cache: Cache = None,
) -> None:
    """Find identical photos, altered copies and other shots of one face, in and across folders."""
    runtime = runtime_for(cache)
    from acnegrade.audit.export import DUPLICATES_FILE, GROUPS_FILE, export_duplicates
    from acnegrade.cohorts.scan import scan
    from acnegrade.cohorts.withdrawn import find_withdrawn
    from acnegrade.config.files import with_shipped
    from acnegrade.sheets.text import counted
    from acnegrade.store.exports import write_csv
    from acnegrade.store.output_folder import OutputFolder
    from acnegrade.workflow.load import load_config

    config = load_config(with_shipped(configfile or ()))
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
    photos: "dict[str, list[Photo]]",
    config: "Config",
    exact_only: bool,
    runtime: Runtime,
    scratch: Path,
) -> "list[Duplicate]":
    from acnegrade.audit.duplicates import find_duplicates
    from acnegrade.config import jobs

    thumbnails = {}
    if photos and config.audit.near_duplicates and not exact_only:
        from acnegrade.features.pretrained import fetch_encoder
        from acnegrade.features.thumbnails import write_thumbnails

        encoder = config.encoders[config.audit.encoder]
        fetch_encoder(jobs.taken_from(encoder, jobs.EncoderWeightsJob), scratch / "weights")
        job = jobs.taken_from(encoder, jobs.EncoderJob)
        for number, name in enumerate(photos):
            thumbnails[name] = scratch / str(number)
            write_thumbnails(job, runtime, photos[name], scratch / "weights", thumbnails[name])
    return find_duplicates(
        photos, thumbnails, config.audit.neighbours, runtime.cache, runtime.threads
    )


def _outermost(folders: list[Path]) -> list[Path]:
    """A folder that is named twice, or lies in another, would have every photo copy itself."""
    places = {folder.resolve(): folder for folder in folders}
    return [folder for place, folder in places.items() if not places.keys() & set(place.parents)]
