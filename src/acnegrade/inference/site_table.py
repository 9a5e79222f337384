"""A site's graded table, read as a study reads a cohort's."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from acnegrade.cohorts.check import UNLISTED, Checked, check_cohort
from acnegrade.cohorts.grades import GradeReader, advice, require_scale
from acnegrade.cohorts.labelled_table import with_subject_column
from acnegrade.cohorts.listing import Remarks
from acnegrade.cohorts.photos import Photo
from acnegrade.cohorts.scan import Scan
from acnegrade.errors import Place, UserError, raise_all, some
from acnegrade.files import PHOTO_SUFFIXES, find_files
from acnegrade.jobs import LabelsJob, taken_from
from acnegrade.scale import Scale
from acnegrade.schema import Cohort, Columns
from acnegrade.settings import with_shipped
from acnegrade.store.sheet import Condition, Sheet, chosen_rows, read_sheet
from acnegrade.store.sheet_columns import read_ids
from acnegrade.text import is_given

# The report counts and names what is left out. All photos are for testing, whatever their split.
AS_A_TEST = {"allow_missing_photos": True, "skip_bad_photos": True, "splits": "drawn"}


def site_cohort(table: Path, folder: Path, **settings: object) -> Cohort:
    """With the shipped defaults for every setting that is not given."""
    given = {"table": table, "folder": folder, "scale": "bundle", **AS_A_TEST, **settings}
    return Cohort.model_validate(with_shipped()["defaults"]["cohort"] | given)


def file_name(text: str) -> str:
    """The report's files are named after the table and the bundles."""
    return re.sub(r"[^\w.-]+", "_", text).strip("._-")[:60] or "unnamed"


@dataclass(frozen=True)
class SiteTable:
    cohort: Cohort
    job: LabelsJob
    checked: Checked
    files: dict[str, Path]  # of the photos that have a grade, by their names
    subjects: dict[Place, str]  # by row, whether or not it has a photo and a grade

    @classmethod
    def read(
        cls,
        cohort: Cohort,
        scale: Scale,
        conditions: Sequence[Condition],
        cache: Path,
        scale_is_stated: bool = False,
    ) -> "SiteTable":
        table = cohort.table
        assert table is not None
        columns, name = Columns.from_names(cohort.columns), file_name(table.stem)
        job = taken_from(cohort, LabelsJob, cohort=name, scale=scale, folds=(), withdrawn=None)
        sheet = read_sheet(table, columns.names, cohort.sheet)
        columns = with_subject_column(columns, sheet, scale.grades)
        rows = chosen_rows(sheet, sheet.rows, conditions, [])
        written = [text for row in rows if is_given(text := row[columns["grade"]])]
        if cohort.first_grade is None and not scale_is_stated:
            require_scale(scale, written, columns["grade"], table)

        files = _files(cohort.folder, sheet, columns)
        # Grading decodes each photo, and names those that it cannot. Doing so here would double it.
        unopened = Scan({n: Photo(n, str(file), "", 0, 0) for n, file in files.items()}, {})
        checked = check_cohort(job, unopened, cache, conditions)
        if problems := checked.remarks.problems:
            strange = _strange(written, job)
            raise_all([*problems[:5], strange] if strange else problems)
        graded = {n: files[n] for n, row in checked.listings.items() if row.grade is not None}
        if not graded:
            raise UserError(_without_grades(sheet, columns))
        notices = checked.remarks.notices
        if not any(row.subject for row in checked.listings.values()):
            notices.append(
                f"{table}: names no subjects, so each photo counts as another patient. If anyone "
                "appears twice, the intervals are too narrow. Give --column subject=NAME."
            )
        # A table's folder holds all sorts of other files, which have no place in the report.
        folders = {Path(name).parent for name in graded}
        checked.unlisted = [name for name in checked.unlisted if Path(name).parent in folders]
        notices[:] = [notice for notice in notices if UNLISTED not in notice]
        if unlisted := checked.unlisted:
            notices.append(f"{cohort.folder}: {len(unlisted)} {UNLISTED} {some(unlisted)}.")
        if checked.absent:
            notices.append(f"{table}: left out, as not in {cohort.folder}: {some(checked.absent)}.")
        else:
            notices[:] = [notice for notice in notices if not notice.startswith("Passed over")]
        ids = zip(rows, read_ids(rows, columns["subject"]), strict=True)
        return cls(cohort, job, checked, graded, {row.where: id_ for row, id_ in ids if id_})


def _files(folder: Path, sheet: Sheet, columns: Columns) -> dict[str, Path]:
    """The photos below the folder, and those elsewhere to which the table gives the way."""
    files = {f.relative_to(folder).as_posix(): f for f in find_files(folder, PHOTO_SUFFIXES)}
    for name in (row[column] for row in sheet.rows for column in columns.images):
        way = Path(name.replace("\\", "/"))
        if (way.is_absolute() or ".." in way.parts) and os.path.isfile(folder / way):  # noqa: PTH113
            files[name] = folder / way
    if not files:
        raise UserError(f"{folder}: holds no photos. Name their folder with --photos.")
    return {name: file for name, file in files.items() if name.isprintable()}


def _strange(written: Sequence[str], job: LabelsJob) -> str:
    """What to do about the grades that are not on the bundle's scale, if there are any."""
    reader, strange = GradeReader(job.scale, job.first_grade, written, Path(), Remarks()), []
    for text in dict.fromkeys(written):
        try:
            reader.read(text)
        except ValueError:
            strange.append(f"`{text}`")
    return f"Mend {some(strange)}, if that is a slip. {advice(job.scale)}" if strange else ""


def _without_grades(sheet: Sheet, columns: Columns) -> str:
    found = "is empty for every photo" if columns["grade"] in sheet else "is missing"
    return (
        f"{sheet.path}: has no grades to evaluate against, as the column `{columns['grade']}` "
        f"{found}. If one of {some(list(sheet.columns.values()), most=20)} holds them, name it: "
        "--column grade=NAME. Without grades, `acnegrade grade` grades the photos, and "
        "`acnegrade adapt` teaches the bundle your camera, but neither measures accuracy."
    )
