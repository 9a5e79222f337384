"""Grading a batch of photos into a folder of tables, for the command and the workflow alike."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from acnegrade.cohorts.listing import Remarks
from acnegrade.cohorts.owners import note_owners
from acnegrade.cohorts.withdrawn import refuse_photo, refuse_subject
from acnegrade.files import file_sha256
from acnegrade.inference.assessor import Assessed, Assessor, open_automatic, photo_files
from acnegrade.inference.grade import Grade
from acnegrade.inference.photo_sheet import Entry, read_photo_sheet
from acnegrade.inference.verdict import Verdict
from acnegrade.jobs import GradingJob, Withdrawn
from acnegrade.longitudinal.course import Course, amounts_in, build_courses, in_time
from acnegrade.longitudinal.retest import estimate_retest
from acnegrade.longitudinal.timeline import UNSTATED, Timing
from acnegrade.report.course import COURSE_PAGE, write_course_page
from acnegrade.report.grade_tables import write_courses, write_grades, write_lesions, write_visits
from acnegrade.report.review import PAGE_FILE, PICTURE_FILES, write_review
from acnegrade.runtime import Runtime
from acnegrade.schema import OwnNames
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.sheet import Condition
from acnegrade.text import encoding_hint

GRADES_FILE = "grades.csv"
LESIONS_FILE = "lesions.csv"
VISIT_FILES = ("visits.csv", "course.csv", COURSE_PAGE)
REVIEW_FOLDER = "review"
REVIEW_FILES = (f"{REVIEW_FOLDER}/{PAGE_FILE}", f"{REVIEW_FOLDER}/{PICTURE_FILES}")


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
    files = photo_files(paths)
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
    names = [GRADES_FILE, *(VISIT_FILES if table else ()), *(REVIEW_FILES if review else ())]
    names += [LESIONS_FILE] if assessor.bundle.blueprint.detector else []
    with OutputFolder(out) as output, output.replace("grade", names) as staging:
        if entries or withdrawn:
            take_in(files, entries, withdrawn, assessor.cache)
        assessed = assess_listed(assessor, files, entries)
        write_grades(staging / GRADES_FILE, assessed, entries, assessor.scale.grades)
        write_lesions(staging / LESIONS_FILE, assessed)
        if courses := build_courses(entries, timelines, {a.path: a for a in assessed}, assessor):
            _write_visits(staging, courses, assessor)
        if review:
            write_review(assessed, assessor, staging / REVIEW_FOLDER, courses)
    return [result.grade for result in assessed]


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
    files: list[Path], entries: list[Entry], withdrawn: Withdrawn | None, cache: Path | None
) -> dict[Path, str]:
    """Stop at a subject who withdrew, and note whose the other photos are. Returns their hashes."""
    subjects, hashes = {entry.path: entry.subject for entry in entries}, {}
    for entry in entries:
        refuse_subject(withdrawn, entry.subject, None, entry.where)
    for file in filter(Path.is_file, files):
        with suppress(OSError):  # it gets a row that says why it cannot be read
            refuse_photo(withdrawn, sha256 := file_sha256(file), file)
            hashes[file] = sha256
    note_owners(cache, None, ((h, str(f), subjects.get(f)) for f, h in hashes.items()))
    return hashes


def _write_visits(out: Path, courses: Sequence[Course], assessor: Assessor) -> None:
    steps, names = [step for course in courses for step in course.steps], assessor.scale.grades
    is_needed = amounts_in(courses) and any(step.is_judged for step in steps)
    retest = estimate_retest([step.visit for step in steps], assessor) if is_needed else None
    write_visits(out / "visits.csv", courses, retest, names)
    write_courses(out / "course.csv", courses, names)
    write_course_page(out / COURSE_PAGE, courses, retest, assessor)
