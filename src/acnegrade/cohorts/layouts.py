"""A cohort's labels in each layout: one table, a folder for each grade, or ACNE04's split files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path, PurePosixPath
from statistics import median_high

from acnegrade.cohorts.grades import GradeReader
from acnegrade.cohorts.labelled_table import Condition, LabelledTable, RowFilter
from acnegrade.cohorts.missing_codes import refuse_codes
from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.photo_table import empty_image_cells, open_photo_table, read_photo_rows
from acnegrade.errors import Place, Remarks, UserError, some
from acnegrade.jobs import LabelsJob
from acnegrade.scale import Scale
from acnegrade.schema import MEDIAN, SPLIT_NAMES, Groups, count_column
from acnegrade.store.frames import Frame
from acnegrade.store.sheet import Row
from acnegrade.text import is_given, plain, read_text, whole_number

ACNE04_SPLITS = {"trainval": "train", "test": "test"}
REAL_OPTION = "set the cohort's `real_values: [{0}]` (--real {0})"


@dataclass(frozen=True)
class Listing:
    """What a cohort's own files say about one photo, whatever their layout."""

    name: str  # as written
    where: Place
    grade: int | None = None  # the reference
    count: int | None = None
    subject: str | None = None
    visit: str | None = None
    view: str | None = None
    splits: dict[int, str] = field(default_factory=dict)  # by fold; empty where none is given
    rater_grades: dict[str, int] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)  # all further ones, for subgroups
    faulty: bool = False  # a problem with its row has been told
    typed_counts: dict[str, int] = field(default_factory=dict)  # of the types that were counted


def group_by_visit(
    listings: Mapping[str, Listing],
) -> dict[tuple[str, str | None], dict[str, Listing]]:
    """Group the photos that have a subject by that subject and their visit."""
    visits: dict[tuple[str, str | None], dict[str, Listing]] = {}
    for photo, row in listings.items():
        if row.subject:
            visits.setdefault((row.subject, row.visit), {})[photo] = row
    return visits


def read_table_listings(
    job: LabelsJob,
    photos: list[str],
    remarks: Remarks,
    conditions: Sequence[Condition] = (),
    frame: Frame | None = None,
) -> tuple[list[Listing], bool]:
    """Return the photos of a cohort's table, and whether it has grades in any column."""
    raters = {name: rater.grade for name, rater in job.raters.items() if rater.grade}
    table = _open_cohort_table(job, frame, raters, remarks)
    reference, count_name = table.column("grade"), table.column("count")
    graded = [name for name in (reference, *raters.values()) if name in table.sheet]
    wanted = RowFilter(job.withdrawn, conditions, job.cohort)
    rows = read_photo_rows(table, [*graded, count_name], PhotoNames(photos), wanted, remarks)
    texts = (entry.row[name] for entry in rows if entry.photos for name in graded)
    reader = GradeReader(job.scale, job.first_grade, texts, table.sheet.path, remarks)
    typed = _typed_columns(table, job.count_types, remarks)
    further = _further_columns(table, chain(*typed.values()), remarks)
    for name in (count_name, *chain(*typed.values())) if len(table.columns["image"]) == 1 else ():
        cells = ((entry.row.place(name), entry.row[name]) for entry in rows if entry.is_chosen)
        refuse_codes(cells, "count", job.real_values, remarks, REAL_OPTION)
    has_splits = table.has("split") and job.splits != "drawn"
    listings = []
    for row, subject, visit, is_chosen, views in rows:
        if not is_chosen:
            continue
        if not views:
            problem = empty_image_cells(table)
            remarks.refuse(problem, "allow_missing_photos", job.allow_missing_photos, row.where)
            continue
        count = row[count_name] if len(table.columns["image"]) == 1 else ""
        split = SPLIT_NAMES.get(plain(row[table.column("split")])) if has_splits else None
        typed_counts, faults = _typed_counts(row, typed)
        if is_given(count) and whole_number(count) is None:
            faults.append(f"the count `{count}` is not a whole number.")
        if has_splits and split is None:
            written = row[table.column("split")]
            faults.append(f"the split `{written}` is not train, validation or test.")
        remarks.add("problem", *faults, at=row.where)
        grades = _read_grades(row, graded, reader, remarks)
        by_rater = {rater: grades[name] for rater, name in raters.items() if name in grades}
        unread = any(name not in grades and reader.is_given(row[name]) for name in graded)
        grade = _reference(job.reference, grades.get(reference), raters, by_rater)
        if grade is None and len(set(by_rater.values())) > 1 and not unread:
            remarks.add("notice", "the raters differ, and the reference is empty.", at=row.where)
        listings += [
            Listing(
                name=name,
                where=row.where,
                grade=grade,
                count=whole_number(count),
                subject=subject,
                visit=visit,
                view=view,
                splits={0: split} if split else {},
                rater_grades=by_rater,
                columns={column: str(row.get(column)) for column in further},
                faulty=bool(faults) or unread or row.overflows,
                typed_counts=typed_counts,
            )
            for name, view in views
        ]
    return listings, bool(graded)


def _open_cohort_table(
    job: LabelsJob, frame: Frame | None, raters: Mapping[str, str], remarks: Remarks
) -> LabelledTable:
    assert job.table is not None
    own = dict(job.columns)
    if job.reference is not None and plain(job.reference) not in map(plain, [MEDIAN, *raters]):
        own["grade"] = job.reference
    further = {"raters": list(raters.values())}
    table = open_photo_table(frame or job.table, own, further, [job.scale], job.sheet)
    sheet = table.sheet
    if job.splits == "given":
        sheet.require(table.column("split"), " The config says `splits: given`.")
    if raters and job.reference is None and not table.has("grade"):
        raise UserError(
            f"{sheet.path}: has raters' grades, but no column `grade`. Set the cohort's "
            f"`reference` to a rater, to `{MEDIAN}` or to the adjudicated column."
        )
    if sheet.other_worksheets:
        remarks.add(
            "notice",
            f"{sheet.path}: read {sheet.title}, and did not read the sheets "
            f"{some(sheet.other_worksheets)}. The cohort's `sheet` (--sheet) picks one.",
        )
    return table


def _typed_columns(table: LabelledTable, types: Groups, remarks: Remarks) -> Groups:
    """Find the columns that add up to each type's count: its own, or else those of its classes."""
    sheet = table.sheet

    def present(names: Sequence[str]) -> tuple[str, ...]:
        spellings = ([column for column in (count_column(n), n) if column in sheet] for n in names)
        return tuple(dict.fromkeys(columns[0] for columns in spellings if columns))

    found = {
        name: columns for name in types if (columns := present([name]) or present(types[name]))
    }
    sums = "; ".join(f"{name} from `{'` + `'.join(columns)}`" for name, columns in found.items())
    if found and len(table.columns["image"]) > 1:
        remarks.add(
            "notice",
            f"{sheet.path}: typed counts ({sums}) are not used, since a row has several photos. "
            "To give each its own, give each a row.",
        )
        return {}
    if found:
        remarks.add("notice", f"{sheet.path}: typed counts: {sums}.")
    return found


def _typed_counts(row: Row, columns: Groups) -> tuple[dict[str, int], list[str]]:
    """Return the counts of the types whose cells are all filled in, and the row's faults."""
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


def _further_columns(table: LabelledTable, typed: Iterable[str], remarks: Remarks) -> list[str]:
    path, further = table.sheet.path, table.other_columns(but=typed)
    if further:
        remarks.add("notice", f"{path}: further columns: {some(further, most=20)}.")
    if repeated := some(sorted(set(table.sheet.repeated))):
        remarks.add("notice", f"{path}: of several columns named {repeated}, the last is read.")
    return further


def _read_grades(
    row: Row, columns: list[str], reader: GradeReader, remarks: Remarks
) -> dict[str, int]:
    """Return the row's grades by column, as far as it has any that can be read."""
    grades = {}
    for name in columns:
        try:
            if (grade := reader.read(row[name])) is not None:
                grades[name] = grade
        except ValueError as error:
            remarks.add("problem", str(error), at=row.where, topic="unknown_grade")
    return grades


def _reference(
    declared: str | None, in_column: int | None, raters: Iterable[str], given: Mapping[str, int]
) -> int | None:
    """Return the grade that counts as true: a rater's, their median, or that of its column."""
    for rater in raters:
        if plain(rater) == plain(declared or ""):
            return given.get(rater)
    if plain(declared or "") == MEDIAN:
        return median_high(given.values()) if given else None
    # An adjudicator often fills in only the rows on which the raters differ.
    agreed = len(given) > 1 and len(set(given.values())) == 1
    return max(given.values()) if in_column is None and agreed else in_column


def read_folder_listings(job: LabelsJob, photos: Iterable[str], remarks: Remarks) -> list[Listing]:
    """Read a cohort with no table, whose photos lie in a folder for each grade.

    Those folders are the top ones, or lie in folders named train, validation and test.
    """
    places = {photo: _split_and_folder(photo) for photo in photos}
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
        remarks.add(
            "problem",
            f"{job.folder}: has folders for the splits, but none of them holds {some(outside)}.",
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


def _split_and_folder(photo: str) -> tuple[str | None, str]:
    first, second, *_ = (*PurePosixPath(photo).parent.parts, "", "")
    split = SPLIT_NAMES.get(plain(first))
    return split, second if split else first


def read_acne04_listings(folder: Path, folds: Sequence[int], scale: Scale) -> list[Listing]:
    """Read the ACNE04 release's split files, whose lines are `name grade count`.

    Labels come from fold 0's files whichever folds are used: the folds disagree on some counts, and
    only fold 0's match the boxes. A photo's name does not tell its grade.
    """
    listings: dict[str, Listing] = {}
    for fold in sorted({0, *folds}):
        for part, split in ACNE04_SPLITS.items():
            for line in _read_split_file(folder / f"NNEW_{part}_{fold}.txt", scale):
                listing = listings.setdefault(line.name, line)
                if fold in listing.splits:
                    raise UserError(f"{line.where}: {line.name} is listed twice in fold {fold}.")
                if fold in folds:
                    listing.splits[fold] = split
    return [listing for listing in listings.values() if listing.splits or not folds]


def with_subjects(
    listings: Sequence[Listing], path: Path, job: LabelsJob, remarks: Remarks
) -> list[Listing]:
    """Add the subjects from a table of `image` and `subject`. ACNE04 grades each photo alone, so
    each is a visit of its own."""
    table = open_photo_table(path, job.columns)
    table.require("subject")
    names = PhotoNames(listing.name for listing in listings)
    subjects: dict[str, str] = {}
    wanted = RowFilter(job.withdrawn, cohort=job.cohort)
    for row, subject, *_, views in read_photo_rows(table, [], names, wanted, remarks):
        for photo in (names.find(name, row.where) for name, _ in views):
            if photo and subject and subjects.setdefault(photo, subject) != subject:
                problem = f"{photo} already has the subject `{subjects[photo]}`. Keep one row."
                remarks.add("problem", problem, at=row.where)
    if not subjects:
        raise UserError(
            f"{path}: gives no subject for any photo of the split files, such as "
            f"{listings[0].name}. Mend its names, or take the file away."
        )
    return [
        replace(row, subject=subjects[row.name], visit=row.name) if row.name in subjects else row
        for row in listings
    ]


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
