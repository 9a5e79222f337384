"""`acnegrade adapt`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from acnegrade.cli.grade import BundleFolder, OneFold
from acnegrade.cli.options import (
    Columns,
    ConfigFiles,
    Device,
    column_names,
    runtime_for,
)
from acnegrade.errors import NOTICE
from acnegrade.progress import Progress


def adapt(
    bundle: BundleFolder,
    paths: Annotated[list[Path], Argument(help="Your site's usual photos, or folders of them.")],
    out: Annotated[Path, Option(help="A new folder, for the new bundle.")],
    table: Annotated[
        Path | None, Option(help="With the columns image and subject, if people come up twice.")
    ] = None,
    column: Columns = None,
    fold: OneFold = None,
    device: Device = "auto",
    configfile: ConfigFiles = None,
) -> None:
    """Teach a bundle's shift monitor your camera, from photos that need no grades."""
    runtime = runtime_for(None, device)
    Progress.style = "bar"
    from acnegrade.bundles.packing import new_bundle
    from acnegrade.cohorts.listing import Remarks
    from acnegrade.cohorts.withdrawn import find_withdrawn
    from acnegrade.grading import adapting
    from acnegrade.grading.assessor import Assessor, open_automatic, photo_files
    from acnegrade.grading.photo_sheet import read_photo_sheet

    assessor = Assessor(open_automatic(bundle), runtime, fold, cached=False)
    files = photo_files(paths)
    remarks, columns = Remarks(), column_names(column)
    entries = read_photo_sheet(table, files, columns, "subject", remarks) if table else []
    withdrawn = find_withdrawn(filter(None, [bundle, *paths, table, out]), configfile or ())
    with new_bundle(out) as folder:
        result = adapting.adapt(assessor, files, entries, folder, withdrawn)
    for notice in [*remarks.notices, *result["notices"]]:
        print(f"Notice: {notice}")
    print(
        f"The monitor has learnt from {result['photos']} photos, of which the old one flags "
        f"{result['shifted']}.\nAccuracy at your site is unmeasured until you run "
        f"`acnegrade evaluate` on graded photos.\nNew bundle: {out}\n{NOTICE}"
    )
