"""A cohort's labels in each layout: one table, a folder for each grade, or ACNE04's split files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path, PurePosixPath
from statistics import median_high

from acnegrade.cohorts.grades import GradeReader
from acnegrade.cohorts.labelled_table import read_photo_rows, with_subject_column
from acnegrade.cohorts.listing import Listing, Remarks
from acnegrade.cohorts.names import PhotoNames
from acnegrade.errors import Place, UserError, some
from acnegrade.jobs import LabelsJob
from acnegrade.scale import Scale
from acnegrade.schema import MEDIAN, SPLIT_NAMES, Columns, Groups, count_column
from acnegrade.store.sheet import Condition, Row, Sheet, chosen_rows, read_sheet
from acnegrade.text import is_given, normalise_name, plain, read_text, whole_number

# MERGED cohorts.typed_columns: Counts by lesion type, from a cohort's table.


def typed_columns(sheet: Sheet, types: Groups, by_visit: bool, remarks: Remarks) -> Groups:
    """The columns that add up to each type's count: its own, or else those of its classes."""

    def present(names: Sequence[str]) -> tuple[str, ...]:
        spellings = ([column for column in (count_column(n), n) if column in sheet] for n in names)
        return tuple(dict.fromkeys(columns[0] for columns in spellings if columns))

    found = {
        name: columns for name in types if (columns := present([name]) or present(types[name]))
    }
    sums = "; ".join(f"{name} from `{'` + `'.join(columns)}`" for name, columns in found.items())
    if found and by_visit:
        remarks.notices.append(
            f"{sheet.path}: typed counts ({sums}) are not used, since a row has several photos. "
            "To give each its own, give each a row."
        )
        return {}
    if found:
        remarks.notices.append(f"{sheet.path}: typed counts: {sums}.")
    return found


def typed_counts_in(
    row: Row, columns: Mapping[str, Sequence[str]]
) -> tuple[dict[str, int], list[str]]:
    """The counts of the types whose cells are all filled in, and the row's faults."""
    counts, faults = {}, []
    for name, summed in columns.items():
        numbers = [n for column in summed if (n := whole_number(row[column])) is not None]
        given = [column for column in summed if is_given(row[column])]
        if bad := [column for column in given if whole_number(row[column]) is None]:
            faults += [f"`{row[column]}` under `{column}` is not a whole number." for column in bad]
        elif len(numbers) == len(summed):
            counts[name] = sum(numbers)
        elif numbers:
            empty = next(column for column in summed if column not in given)
            faults.append(
                f"`{empty}` has no number, beside other counts of {name}. For none, write 0."
            )
    return counts, faults


# MERGED cohorts.table_layout: A cohort described by one table.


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


# MERGED cohorts.folder_layout: A cohort with no table: each photo lies in a folder named after its grade.


def read_folder_listings(job: LabelsJob, photos: Iterable[str], remarks: Remarks) -> list[Listing]:
    """The grades' folders are the top ones, or lie in folders named train, validation and test."""
    places = {photo: _place(photo) for photo in photos}
    folders = sorted({folder for _, folder in places.values() if folder})
    if not folders:
        raise UserError(f"{job.folder}: has no folder for each grade, and the cohort no `table`.")
    reader = GradeReader(job.scale, job.first_grade, folders, job.folder, remarks)
    grades = {}
    for folder in folders:
        try:
            grades[folder] = reader.read(folder)
        except ValueError as error:
            problem = f"{job.folder}, folder {folder}: {error}"
            remarks.refuse(problem, "skip_bad_photos", job.skip_bad_photos)
    outside = [photo for photo, (split, folder) in places.items() if folder in grades and not split]
    if outside and job.splits != "drawn" and any(split for split, _ in places.values()):
        remarks.problems.append(
            f"{job.folder}: has folders for the splits, but none of them holds {some(outside)}."
        )
    return [
        Listing(
            name=photo,
            where=Place(str(job.folder / photo)),
            grade=grades[folder],
            splits={0: split} if split and job.splits != "drawn" else {},
            faulty=grades[folder] is None and reader.is_given(folder),
        )
        for photo, (split, folder) in places.items()
        if folder in grades
    ]


def _place(photo: str) -> tuple[str | None, str]:
    """Its split, and its grade's folder."""
    first, second, *_ = (*PurePosixPath(photo).parent.parts, "", "")
    split = SPLIT_NAMES.get(plain(first))
    return split, second if split else first


# MERGED cohorts.acne04_layout: The ACNE04 release's split files, whose lines are `name grade count`.

PARTS = {"trainval": "train", "test": "test"}


def read_acne04_listings(folder: Path, folds: Sequence[int], scale: Scale) -> list[Listing]:
    """Labels come from fold 0's files whichever folds are used, if any.

    The folds disagree on some counts, and only fold 0's match the boxes. A photo's name does not
    tell its grade.
    """
    listings: dict[str, Listing] = {}
    for fold in sorted({0, *folds}):
        for part, split in PARTS.items():
            for line in _read_split_file(folder / f"NNEW_{part}_{fold}.txt", scale):
                listing = listings.setdefault(line.name, line)
                if fold in listing.splits:
                    raise UserError(f"{line.where}: {line.name} is listed twice in fold {fold}.")
                if fold in folds:
                    listing.splits[fold] = split
    return [listing for listing in listings.values() if listing.splits or not folds]


def _read_split_file(path: Path, scale: Scale) -> Iterator[Listing]:
    text = read_text(path)
    if not text.strip():
        raise UserError(f"{path}: is empty.")
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        where = Place(str(path), number, "line")
        name, *cells = line.strip().rsplit(maxsplit=2)
        numbers = [value for cell in cells if (value := whole_number(cell)) is not None]
        if len(numbers) != 2 or numbers[0] >= len(scale.grades):
            raise UserError(
                f"{where}: expected a name, a grade from 0 to {len(scale.grades) - 1} and a count."
            )
        yield Listing(name, where, grade=numbers[0], count=numbers[1])
