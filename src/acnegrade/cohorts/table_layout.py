"""A cohort described by one table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from statistics import median_high

from acnegrade.cohorts.grades import GradeReader
from acnegrade.cohorts.listing import Listing, Remarks
from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.photo_rows import read_photo_rows
from acnegrade.cohorts.subject_column import with_subject_column
from acnegrade.cohorts.typed_columns import typed_columns, typed_counts_in
from acnegrade.config.columns import Columns
from acnegrade.config.jobs import LabelsJob
from acnegrade.config.schema import MEDIAN, SPLIT_NAMES
from acnegrade.errors import UserError, some
from acnegrade.sheets.selection import Condition, chosen_rows
from acnegrade.sheets.sheet import Row, Sheet, read_sheet
from acnegrade.sheets.text import is_given, normalise_name, plain, whole_number


def read_table_listings(
    job: LabelsJob, photos: list[str], remarks: Remarks, conditions: Sequence[Condition] = ()
) -> tuple[list[Listing], bool]:
    """The photos, and whether the table has grades in any column."""
    assert job.table is not None
    columns = Columns.from_names(job.columns)
    raters = {name: rater.grade for name, rater in job.raters.items() if rater.grade}
    if job.reference is not None and plain(job.reference) not in map(plain, [MEDIAN, *raters]):
        columns = Columns.from_names({**job.columns, "grade": job.reference})
    sheet = read_sheet(job.table, [*columns.names, *raters.values()], job.sheet)
    _check_header(sheet, job, columns, raters.values(), remarks)
    columns = with_subject_column(columns, sheet, job.scale.grades, raters.values())
    known = [*columns.names, *raters.values()]

    graded = [name for name in (columns["grade"], *raters.values()) if name in sheet]
    rows = read_photo_rows(sheet, columns, [*graded, columns["count"]], PhotoNames(photos), remarks)
    texts = (entry.row[name] for entry in rows if entry.photos for name in graded)
    grades = GradeReader(job.scale, job.first_grade, texts, job.table, remarks)
    chosen = chosen_rows(sheet, [entry.row for entry in rows], conditions, remarks.notices)
    numbers = {row.number for row in chosen}
    typed = typed_columns(sheet, job.count_types, len(columns.images) > 1, remarks)
    further = _further_columns(sheet, [*known, *chain(*typed.values())], remarks)
    has_splits = columns["split"] in sheet and job.splits != "drawn"
    listings = []
    for entry in rows:
        if (row := entry.row).number not in numbers:
            continue
        if not entry.photos:
            problem = f"{row.where}: `{'`, `'.join(columns.images)}` is empty."
            remarks.refuse(problem, "allow_missing_photos", job.allow_missing_photos)
            continue
        count = row[columns["count"]] if len(columns.images) == 1 else ""
        split = row[columns["split"]] if has_splits else None
        found, faults = _grades(row, graded, grades)
        typed_counts, typed_faults = typed_counts_in(row, typed)
        faults = [*_faults(count, split), *faults, *typed_faults]
        remarks.problems += [f"{row.where}: {fault}" for fault in faults]
        by_rater = {
            r: grade for r, name in raters.items() if (grade := found.get(name)) is not None
        }
        unread = any(found.get(name) is None and grades.is_given(row[name]) for name in graded)
        grade = _reference(job.reference, found.get(columns["grade"]), raters, by_rater)
        if grade is None and len(set(by_rater.values())) > 1 and not unread:
            remarks.notices.append(f"{row.where}: the raters differ, and the reference is empty.")
        part = SPLIT_NAMES.get(plain(split or ""))
        listings += [
            Listing(
                name=name,
                where=row.where,
                grade=grade,
                count=whole_number(count),
                subject=entry.subject,
                visit=entry.visit,
                view=view,
                splits={0: part} if part else {},
                rater_grades=by_rater,
                columns={column: str(row.get(column)) for column in further},
                faulty=bool(faults) or unread or row.overflows,
                typed_counts=typed_counts,
            )
            for name, view in entry.photos
        ]
    return listings, bool(graded)


def _further_columns(sheet: Sheet, known: list[str], remarks: Remarks) -> list[str]:
    taken = set(map(normalise_name, known))
    further = [name for key, name in sheet.columns.items() if key not in taken]
    if further:
        remarks.notices.append(f"{sheet.path}: further columns: {some(further, most=20)}.")
    if repeated := sorted(set(sheet.repeated)):
        remarks.notices.append(
            f"{sheet.path}: of several columns named {some(repeated)}, the last is read."
        )
    return further


def _check_header(
    sheet: Sheet, job: LabelsJob, columns: Columns, raters: Iterable[str], remarks: Remarks
) -> None:
    for key, names in columns.declared.items():
        for name in names:
            sheet.require(name, f" It is given as the column for `{key}`. Mend that name.")
    for name in raters:
        sheet.require(name, " The config names it.")
    remedy = " Say which names the photos: `columns: {image: NAME}` (--column image=NAME)."
    sheet.require(columns["image"], remedy)
    if job.splits == "given":
        sheet.require(columns["split"], " The config says `splits: given`.")
    has_raters = any(rater.grade for rater in job.raters.values())
    if has_raters and job.reference is None and columns["grade"] not in sheet:
        raise UserError(
            f"{sheet.path}: has raters' grades, but no column `grade`. Set the cohort's "
            f"`reference` to a rater, to `{MEDIAN}` or to the adjudicated column."
        )
    if sheet.passed_over:
        remarks.notices.append(
            f"{sheet.path}: read {sheet.title}, and did not read the sheets "
            f"{some(sheet.passed_over)}. "
            "The cohort's `sheet` (--sheet) picks one."
        )


def _faults(count: str, split: str | None) -> Iterator[str]:
    if is_given(count) and whole_number(count) is None:
        yield f"the count `{count}` is not a whole number."
    if split is not None and plain(split) not in SPLIT_NAMES:
        yield f"the split `{split}` is not train, validation or test."


def _grades(
    row: Row, graded: list[str], reader: GradeReader
) -> tuple[dict[str, int | None], list[str]]:
    """The grades by column, and the faults of those that cannot be read."""
    found, faults = {}, []
    for name in graded:
        try:
            found[name] = reader.read(row[name])
        except ValueError as error:
            faults.append(str(error))
    return found, faults


def _reference(
    declared: str | None, in_column: int | None, raters: Iterable[str], given: Mapping[str, int]
) -> int | None:
    for rater in raters:
        if plain(rater) == plain(declared or ""):
            return given.get(rater)
    if plain(declared or "") == MEDIAN:
        return median_high(given.values()) if given else None
    # An adjudicator often fills in only the rows on which the raters differ.
    agreed = len(given) > 1 and len(set(given.values())) == 1
    return max(given.values()) if in_column is None and agreed else in_column
