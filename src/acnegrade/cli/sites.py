"""The commands that fit a bundle to a site: finetune, and its cases recalibrate and adapt."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, BadParameter, Option

from acnegrade.api.options import (
    AsJson,
    BundleFolder,
    CacheFolder,
    ColumnPairs,
    ConfigFiles,
    Device,
    FirstGrade,
    OneFold,
    RealValues,
    ScaleName,
    Where,
    parse_columns,
    parse_conditions,
    start_runtime,
)
from acnegrade.blocks import align_columns
from acnegrade.cohorts.labelled_table import RowFilter
from acnegrade.cohorts.photo_table import read_listed_photos
from acnegrade.cohorts.withdrawn import find_withdrawn
from acnegrade.errors import NOTICE, Remarks
from acnegrade.inference.grader import Grader, open_for_grading
from acnegrade.inference.site_labels import SiteLabels
from acnegrade.inference.site_table import SiteTable, site_cohort
from acnegrade.inference.sources import photo_files
from acnegrade.jobs import Withdrawn
from acnegrade.settings import parse_scale

NewBundle = Annotated[Path, Option(help="A new folder, for the new bundle.")]


def finetune(
    bundle: BundleFolder,
    table: Annotated[
        Path,
        Argument(help="With image, grade or count, and subject. Or a folder that was reviewed."),
    ],
    out: NewBundle,
    photos: Annotated[
        Path | None, Option(help="The folder of your photos. Without it: the table's.")
    ] = None,
    boxes: Annotated[
        list[Path] | None, Option(help="A file or folder of boxes, as for a cohort. Repeat it.")
    ] = None,
    lesion_type: Annotated[
        list[str] | None, Option(help="A class of boxes that counts as a lesion. Repeat it.")
    ] = None,
    scale: ScaleName = None,
    first_grade: FirstGrade = None,
    column: ColumnPairs = None,
    where: Where = None,
    real: RealValues = None,
    fold: OneFold = None,
    as_json: AsJson = False,
    device: Device = "auto",
    cache: CacheFolder = None,
    configfile: ConfigFiles = None,
) -> None:
    """Go on training a bundle on your own grades, counts, boxes or corrections, if that helps."""
    grader = _open(bundle, out, fold, device, cache)
    withdrawn = find_withdrawn(filter(None, [bundle, table, photos, out]), configfile or ())
    if not table.is_dir():
        settings: dict[str, object] = {"boxes": boxes or None, "lesion_types": lesion_type or None}
        settings |= {"first_grade": first_grade, "real_values": real or ()}
        wanted, folder = RowFilter(withdrawn, parse_conditions(where)), photos or table.parent
        site = _read_table(grader, table, folder, column, scale, wanted, True, **settings)
    elif boxes or lesion_type or scale or column or where or real or first_grade is not None:
        raise BadParameter(f"{table} is a folder, so it takes no option that reads a table.")
    else:
        site = SiteLabels.from_corrections(table, photos, withdrawn)
    _refit(grader, site, out, withdrawn, as_json, train=True)


def recalibrate(
    bundle: BundleFolder,
    table: Annotated[Path, Argument(help="With the columns image, grade and, if known, subject.")],
    photos: Annotated[Path, Option(help="The folder of your photos.")],
    out: NewBundle,
    scale: ScaleName = None,
    first_grade: FirstGrade = None,
    column: ColumnPairs = None,
    real: RealValues = None,
    fold: OneFold = None,
    as_json: AsJson = False,
    device: Device = "auto",
    cache: CacheFolder = None,
    configfile: ConfigFiles = None,
) -> None:
    """Refit a bundle's last step to a few dozen graded photos of your own site."""
    grader = _open(bundle, out, fold, device, cache)
    withdrawn = find_withdrawn([bundle, table, photos, out], configfile or ())
    settings = {"first_grade": first_grade, "real_values": real or ()}
    site = _read_table(
        grader, table, photos, column, scale, RowFilter(withdrawn), False, **settings
    )
    _refit(grader, site, out, withdrawn, as_json, train=False)


def adapt(
    bundle: BundleFolder,
    paths: Annotated[list[Path], Argument(help="Your site's usual photos, or folders of them.")],
    out: NewBundle,
    table: Annotated[
        Path | None, Option(help="With the columns image and subject, if people come up twice.")
    ] = None,
    column: ColumnPairs = None,
    fold: OneFold = None,
    device: Device = "auto",
    configfile: ConfigFiles = None,
) -> None:
    """Teach a bundle's shift monitor your camera, from photos that need no grades."""
    grader = _open(bundle, out, fold, device, None)
    from acnegrade.inference import adapting
    from acnegrade.inference.packing import new_bundle
    from acnegrade.report.bundle_cards import write_adapted_card

    files = photo_files(paths)
    remarks, columns = Remarks(), parse_columns(column)
    withdrawn = find_withdrawn(filter(None, [bundle, *paths, table, out]), configfile or ())
    wanted = RowFilter(withdrawn)
    entries = read_listed_photos(table, files, columns, "subject", wanted, remarks) if table else []
    with new_bundle(out) as folder:
        result = adapting.adapt(grader, files, entries, folder, withdrawn)
        write_adapted_card(grader.bundle, folder, result.photos)
    for notice in [*remarks.notices, *result.notices]:
        print(f"Notice: {notice}")
    print(
        f"The monitor has learnt from {result.photos} photos, of which the old one flags "
        f"{result.shifted}.\nAccuracy at your site is unmeasured until you run "
        f"`acnegrade evaluate` on graded photos.\nNew bundle: {out}\n{NOTICE}"
    )


def _open(bundle: Path, out: Path, fold: int | None, device: Device, cache: Path | None) -> Grader:
    runtime = start_runtime(cache, device, bar=True)
    if cache and cache.resolve().is_relative_to(out.resolve()):
        raise BadParameter("it must lie outside the new bundle.", param_hint="--cache")
    return Grader(open_for_grading(bundle), runtime, fold, cached=bool(cache))


def _read_table(
    grader: Grader,
    table: Path,
    photos: Path,
    column: list[str] | None,
    scale: str | None,
    wanted: RowFilter,
    to_train: bool,
    **settings: object,
) -> SiteLabels:
    """Without a stated scale, the table must show that it is on the bundle's."""
    columns, theirs = parse_columns(column), parse_scale(scale) if scale else grader.scale
    cohort = site_cohort(table, photos, columns=columns, **settings)
    with TemporaryDirectory() as scratch:
        cache = grader.cache or Path(scratch)
        return SiteLabels.from_table(
            SiteTable.read(cohort, theirs, wanted, cache, bool(scale), to_train=to_train)
        )


def _refit(
    grader: Grader,
    site: SiteLabels,
    out: Path,
    withdrawn: Withdrawn | None,
    as_json: bool,
    train: bool,
) -> None:
    from acnegrade.inference import finetuning
    from acnegrade.inference.packing import new_bundle
    from acnegrade.report.bundle_cards import candidate_rows, write_site_card
    from acnegrade.report.headline import comparison_text

    with new_bundle(out) as folder:
        calibration, notices = finetuning.finetune(grader, site, folder, withdrawn, train)
        write_site_card(grader.bundle, folder, calibration)
    result = {**calibration.scores, "notices": notices}
    if as_json:
        print(json.dumps({**result, "notice": NOTICE}, indent=1))
        return
    if train:
        print(align_columns(candidate_rows(result)))
    print(comparison_text(result))
    print(
        f"`after` is cross-validated by {result['held_out_by']}. The old monitor flags "
        f"{result['shifted']} of these photos."
    )
    print(f"New bundle: {out}\n{NOTICE}")
