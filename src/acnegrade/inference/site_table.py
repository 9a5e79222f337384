"""A site's graded table, read as a study reads a cohort's."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from acnegrade.cohorts.discovery import PHOTO_SUFFIXES, find_files
from acnegrade.cohorts.grades import require_scale, scale_advice
from acnegrade.cohorts.intake import CheckedCohort, check_cohort
from acnegrade.cohorts.labelled_table import LabelledTable, RowFilter
from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.photo_table import open_photo_table, read_photo_rows
from acnegrade.cohorts.photos import Photo
from acnegrade.cohorts.scan import Scan, scan
from acnegrade.errors import Place, Remarks, UserError, raise_all, some
from acnegrade.jobs import LabelsJob
from acnegrade.scale import Scale
from acnegrade.schema import RATER, Cohort, Rater
from acnegrade.settings import shipped_settings
from acnegrade.store.frames import Frame

# The report counts and names what is left out. All photos are for testing, whatever their split.
AS_A_TEST = {"allow_missing_photos": True, "skip_bad_photos": True, "splits": "drawn"}


def site_cohort(table: Path, folder: Path, **settings: object) -> Cohort:
    """Describe a site as a cohort, with the shipped default for each setting that is not given."""
    given = {"table": table, "folder": folder, "scale": "bundle", **AS_A_TEST, **settings}
    return Cohort.model_validate(shipped_settings()["defaults"]["cohort"] | given)


def file_name(text: str) -> str:
    """Make a table's or a bundle's name safe for the report's files, which are named after them."""
    return re.sub(r"[^\w.-]+", "_", text).strip("._-")[:60] or "unnamed"


@dataclass(frozen=True)
class SiteTable:
    cohort: Cohort
    job: LabelsJob
    checked: CheckedCohort
    files: dict[str, Path]  # of the photos that have a grade, by their names

    @classmethod
    def read(
        cls,
        cohort: Cohort,
        scale: Scale,
        wanted: RowFilter,
        cache: Path,
        scale_is_stated: bool = False,
        frame: Frame | None = None,
        to_train: bool = False,
    ) -> "SiteTable":
        """Read the table on a bundle's `scale`, and stop at its problems. `to_train` on it, a count
        will do in place of a grade."""
        path = cohort.table
        assert path is not None
        name = file_name(path.stem)
        raters = {RATER: Rater(boxes=cohort.boxes)} if cohort.boxes else {}
        given = {"cohort": name, "scale": scale, "raters": raters, "keep_counted": to_train}
        given["reference_boxes"] = next(iter(raters), None)
        job = LabelsJob.from_settings(cohort, folds=(), withdrawn=None, **given)
        table = open_photo_table(frame or path, cohort.columns, {}, [scale], cohort.sheet)
        files, column = _photo_files(cohort.folder, table), table.column("grade")
        # This first reading only looks at the scale and for withdrawals. The check remarks on all.
        labels = [column, table.column("count")]
        rows = read_photo_rows(table, labels, PhotoNames(files), wanted, Remarks())
        written = {entry.row.where: entry.row[column] for entry in rows if entry.is_chosen}
        if cohort.first_grade is None and not scale_is_stated:
            require_scale(scale, written.values(), column, path)

        # Grading decodes each photo, and names those that it cannot. Doing so here would double it.
        photos = {n: Photo(n, str(file), "", 0, 0) for n, file in files.items()}
        opened = scan(cohort.folder, cache) if raters else Scan({}, {})  # boxes need the sizes
        checked = check_cohort(
            job, Scan(photos | opened.photos, opened.unreadable), cache, wanted.conditions, frame
        )
        _raise_problems(checked.remarks, written, scale)
        graded = {n: files[n] for n, row in checked.listings.items() if row.grade is not None}
        if not graded:
            hint = " Counts or boxes give the grades only on a scale with count limits."
            told = (f"\n  {notice}" for notice in checked.remarks.notices if raters)
            raise UserError(_without_grades(table) + hint * to_train + "".join(told))
        _adjust_notices(checked, job, {Path(name).parent for name in graded})
        counted = {n: files[n] for n, row in checked.listings.items() if row.count is not None}
        return cls(cohort, job, checked, graded | counted if to_train else graded)


def _photo_files(folder: Path, table: LabelledTable) -> dict[str, Path]:
    """Find the photos below the folder, and those elsewhere to which the table gives the way."""
    files = {f.relative_to(folder).as_posix(): f for f in find_files(folder, PHOTO_SUFFIXES)}
    for name in (row[column] for row in table.sheet.rows for column in table.columns["image"]):
        way = Path(name.replace("\\", "/"))
        if (way.is_absolute() or ".." in way.parts) and os.path.isfile(folder / way):  # noqa: PTH113
            files[name] = folder / way
    if not files:
        raise UserError(f"{folder}: holds no photos. Name their folder with --photos.")
    return {name: file for name, file in files.items() if name.isprintable()}


def _raise_problems(remarks: Remarks, written: Mapping[Place, str], scale: Scale) -> None:
    """Where grades are not on the bundle's scale, say what to do instead of listing them all."""
    rows = (row for found in remarks.found if found.topic == "unknown_grade" for row in found.rows)
    if unknown := list(dict.fromkeys(f"`{written[row]}`" for row in rows)):
        remedy = f"Mend {some(unknown)}, if that is a slip. {scale_advice(scale)}"
        raise_all([*remarks.problems[:5], remedy])
    raise_all(remarks.problems)


def _adjust_notices(checked: CheckedCohort, job: LabelsJob, graded_folders: set[Path]) -> None:
    """A table's folder holds all sorts of other files, which have no place in the report."""
    remarks = checked.remarks
    if not any(row.subject for row in checked.listings.values()):
        remarks.add(
            "notice",
            f"{job.table}: names no subjects, so each photo counts as another patient. If anyone "
            "appears twice, the intervals are too narrow. Give --column subject=NAME.",
        )
    remarks.drop("unlisted_photos")
    checked.unlisted = [name for name in checked.unlisted if Path(name).parent in graded_folders]
    checked.note_unlisted(job.folder)
    if checked.absent:
        absent = some(checked.absent)
        remarks.add("notice", f"{job.table}: left out, as not in {job.folder}: {absent}.")
    else:
        remarks.drop("other_files")


def _without_grades(table: LabelledTable) -> str:
    sheet, column = table.sheet, table.column("grade")
    found = "is empty for every photo" if column in sheet else "is missing"
    return (
        f"{sheet.path}: has no grades to go by, as the column `{column}` "
        f"{found}. If one of {some(list(sheet.columns.values()), most=20)} holds them, name it: "
        "--column grade=NAME. Without grades, `acnegrade grade` grades the photos, and "
        "`acnegrade adapt` teaches the bundle your camera, but neither measures accuracy."
    )
