"""Grading a batch of photos into a folder of tables, for the command and the workflow alike."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from acnegrade.cohorts.listing import Remarks
from acnegrade.cohorts.owners import note_owners
from acnegrade.cohorts.withdrawn import refuse_photo, refuse_subject
from acnegrade.config.columns import OwnNames
from acnegrade.config.jobs import GradingJob, Withdrawn
from acnegrade.errors import UserError
from acnegrade.files import file_sha256
from acnegrade.grading.assessor import Assessed, Assessor, open_automatic, photo_files
from acnegrade.grading.course import Course, amounts_in, courses_of, in_time
from acnegrade.grading.course_page import COURSE_PAGE, MARK, write_course_page
from acnegrade.grading.grade import Grade
from acnegrade.grading.photo_sheet import Entry, read_photo_sheet
from acnegrade.grading.retest import retest_of
from acnegrade.grading.review import MARK_FILE, remove_review, write_review
from acnegrade.grading.tables import (
    LAST_COLUMNS,
    write_courses,
    write_grades,
    write_lesions,
    write_visits,
)
from acnegrade.guards.verdict import Verdict
from acnegrade.runtime import Runtime
from acnegrade.sheets.selection import Condition
from acnegrade.sheets.text import encoding_hint
from acnegrade.store.locks import taking_turns
from acnegrade.treatment.timeline import UNSTATED, Timing

GRADES_FILE = "grades.csv"
LESIONS_FILE = "lesions.csv"
VISIT_FILES = ("visits.csv", "course.csv", COURSE_PAGE)
REVIEW_FOLDER = "review"


def grade_folder(job: GradingJob, runtime: Runtime, bundle: Path, out: Path) -> None:
    assessor = Assessor(open_automatic(bundle, job.encoders), runtime, routing=job.routing)
    grade_into(out, assessor, [job.photos], job.table, {}, job.review, job.withdrawn)


def grade_into(
    out: Path,
    assessor: Assessor,
    paths: Sequence[Path],
    table: Path | None,
    columns: OwnNames,
    review: bool,
    withdrawn: Withdrawn | None = None,
    conditions: Sequence[Condition] = (),
    timing: Timing = UNSTATED,
    date_column: str | None = None,
) -> list[Grade]:
    files = photo_files(paths, without=out / REVIEW_FOLDER)
    remarks, entries = Remarks(), list[Entry]()
    if table:
        entries = read_photo_sheet(
            table, files, columns, "subject", remarks, conditions, date_column
        )
    entries, timelines = in_time(entries, timing, remarks.notices)
    if conditions:
        chosen = {entry.path for entry in entries}
        files = [file for file in files if file in chosen]
    for notice in remarks.notices:
        logging.getLogger(__name__).warning("Notice: %s", notice)
    if entries or withdrawn:
        take_in(files, entries, withdrawn, assessor.runtime.cache)
    written = [GRADES_FILE, *(VISIT_FILES if table else ()), *([REVIEW_FOLDER] if review else ())]
    out.mkdir(parents=True, exist_ok=True)
    with taking_turns(out):
        if taken := [out / n for n in written if (out / n).exists() and not _is_ours(out / n)]:
            raise UserError(
                f"{taken[0]}: is not acnegrade's, and would be replaced. Choose another --out."
            )
        assessed = assess_listed(assessor, files, entries)
        write_grades(out / GRADES_FILE, assessed, entries, assessor.scale.grades)
        # What an earlier run left would not go with these grades.
        remove_grades(out, (LESIONS_FILE, *VISIT_FILES))
        if (lesions := out / LESIONS_FILE).exists():
            logging.getLogger(__name__).warning(
                "Notice: %s: is not acnegrade's, so it is kept.", lesions
            )
        else:
            write_lesions(lesions, assessed)
        if courses := courses_of(entries, timelines, {a.path: a for a in assessed}, assessor):
            _write_visits(out, courses, assessor)
        if review:
            write_review(assessed, assessor, out / REVIEW_FOLDER, courses)
    return [each.grade for each in assessed]


def assess_listed(
    assessor: Assessor, files: Sequence[Path], entries: Sequence[Entry]
) -> list[Assessed]:
    """The files, and then the photos that the table lists in vain."""
    given = set(files)
    absent = [_absent(entry.path, assessor) for entry in entries if entry.path not in given]
    return [*assessor.assess(files), *absent]


def _absent(path: Path, assessor: Assessor) -> Assessed:
    reason = f"listed in the table, but not among the photos.{encoding_hint(str(path))}"
    verdict = Verdict(reason.removesuffix("."))
    return Assessed(path, verdict, assessor.worded(str(path), verdict))


def take_in(
    files: list[Path], entries: list[Entry], withdrawn: Withdrawn | None, cache: Path
) -> dict[Path, str]:
    """Stop at a subject who withdrew, and note whose the other photos are. Returns their hashes."""
    subjects, hashes = {entry.path: entry.subject for entry in entries}, {}
    for entry in entries:
        refuse_subject(withdrawn, entry.subject, None, entry.where)
    for file in filter(Path.is_file, files):
        with suppress(OSError):  # it gets a row that says why it cannot be read
            refuse_photo(withdrawn, sha256 := file_sha256(file), file)
            hashes[file] = sha256
    note_owners(cache, None, ((h, str(file), subjects.get(file)) for file, h in hashes.items()))
    return hashes


def remove_grades(
    out: Path, tables: Sequence[str] = (GRADES_FILE, LESIONS_FILE, *VISIT_FILES)
) -> None:
    """Our tables and review page, but nothing that a user put beside them."""
    for path in filter(_is_ours, (out / name for name in tables)):
        path.unlink()
    remove_review(out / REVIEW_FOLDER)


def _write_visits(out: Path, courses: Sequence[Course], assessor: Assessor) -> None:
    steps, names = [step for course in courses for step in course.steps], assessor.scale.grades
    is_needed = amounts_in(courses) and any(step.is_judged for step in steps)
    retest = retest_of([step.visit for step in steps], assessor) if is_needed else None
    write_visits(out / "visits.csv", courses, retest, names)
    write_courses(out / "course.csv", courses, names)
    write_course_page(out / COURSE_PAGE, courses, retest, assessor)


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return (path / MARK_FILE).exists()
    if path.name == COURSE_PAGE:
        return MARK.encode() in path.read_bytes()
    header = path.read_bytes().partition(b"\n")[0].rstrip()
    return header.endswith(",".join(LAST_COLUMNS).encode())
