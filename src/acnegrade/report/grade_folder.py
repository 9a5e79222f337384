"""Grading a batch of photos into a folder of tables, for the command and the workflow alike."""

import csv
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from acnegrade.cohorts.labelled_table import Condition, RowFilter
from acnegrade.cohorts.missing_codes import refuse_codes
from acnegrade.cohorts.photo_table import ListedPhoto, read_listed_photos
from acnegrade.cohorts.timeline import UNSTATED, Timing
from acnegrade.errors import Remarks, raise_all, some
from acnegrade.inference.corrections import Corrections
from acnegrade.inference.counting import Protocol
from acnegrade.inference.following import Followed, follow_lesions
from acnegrade.inference.grade import Grade, GradedPhoto
from acnegrade.inference.graded_folder import GRADED_FILE
from acnegrade.inference.grader import Grader, open_for_grading
from acnegrade.inference.guards import DOUBTS
from acnegrade.inference.sources import admit_photos, photo_files
from acnegrade.inference.squares import Squares
from acnegrade.inference.views import is_split_face
from acnegrade.inference.visits import Visit, build_visits, order_visits
from acnegrade.jobs import GradingJob, Withdrawn
from acnegrade.longitudinal.course import Course, build_courses
from acnegrade.longitudinal.measures import measure_kind, usual_measure
from acnegrade.longitudinal.retest import counts_or_score, estimate_retest
from acnegrade.report.course import COURSE_PAGE, COURSE_PICTURES, write_course_page
from acnegrade.report.grade_tables import write_courses, write_grades, write_lesions, write_visits
from acnegrade.report.review import REVIEW_FILES, REVIEW_FOLDER, write_review
from acnegrade.report.review_record import describe_folder
from acnegrade.report.reviewed_tables import REVIEWED_FILES, summary_sentences, write_reviewed
from acnegrade.runtime import Runtime
from acnegrade.schema import OwnNames
from acnegrade.store.output_folder import OutputFolder

GRADES_FILE = "grades.csv"
LESIONS_FILE = "lesions.csv"
VISIT_FILES = ("visits.csv", "course.csv", COURSE_PAGE, COURSE_PICTURES)


def grade_folder(job: GradingJob, runtime: Runtime, bundle: Path, out: Path) -> None:
    """Run the workflow's stage `grade`."""
    opened = open_for_grading(bundle, job.encoders)
    protocol = Protocol(job.leave_out, job.count_outside, job.mirrored)
    grader = Grader(opened, runtime, routing=job.routing, protocol=protocol)
    grade_into(
        out, grader, [job.photos], job.table, {}, job.review, job.withdrawn, real=job.real_values
    )


def grade_into(
    out: Path,
    grader: Grader,
    paths: Sequence[Path],
    table: Path | None,
    columns: OwnNames,
    review: bool,
    withdrawn: Withdrawn | None = None,
    conditions: Sequence[Condition] = (),
    timing: Timing = UNSTATED,
    date_column: str | None = None,
    split_face: bool = False,
    real: Sequence[float] = (),
) -> list[Grade]:
    """Grade the photos, and replace the tables and pages in `out` together."""
    files = photo_files(paths)
    remarks, entries = Remarks(), list[ListedPhoto]()
    if table:
        wanted = RowFilter(withdrawn, conditions)
        entries = read_listed_photos(table, files, columns, "subject", wanted, remarks, date_column)
        _refuse_codes(entries, real, remarks)
    entries, timelines = order_visits(entries, timing, remarks)
    if conditions:
        chosen = {entry.path for entry in entries}
        files = [file for file in files if file in chosen]
    if split_face := split_face or is_split_face(entries):
        remarks.add("notice", f"{table}: is a split-face trial, so each side has its own course.")
    _tell(remarks)
    names = [GRADES_FILE, *(VISIT_FILES if table else ()), *(REVIEW_FILES if review else ())]
    names += [LESIONS_FILE] if grader.bundle.config.detector else []
    names += [GRADED_FILE, *(REVIEWED_FILES if Corrections(out).lines else ())]
    with OutputFolder(out) as output, output.replace("grade", names) as staging:
        _check_earlier_bundle(out / GRADES_FILE, grader, remarks)
        hashes = admit_photos(files, entries, withdrawn, grader.cache if entries else None)
        squares = Squares(entries, hashes, grader.cache)
        photos = grader.grade_photos(files, entries, squares, split_face)
        write_grades(staging / GRADES_FILE, photos, entries, grader.scale.grades)
        visits = build_visits(entries, timelines, photos, grader.grade_visit, split_face)
        followed = follow_lesions(visits, timelines, squares)
        _note_doubts(photos, visits, followed, grader.protocol, remarks)
        write_lesions(staging / LESIONS_FILE, photos, followed)
        if courses := build_courses(visits, timelines, grader.grade_visit, followed):
            _write_visits(staging, courses, grader, remarks)
        graded = describe_folder(out, grader, photos, hashes, entries, courses)
        if review:
            write_review(graded, photos, grader.folds, staging / REVIEW_FOLDER)
        (staging / GRADED_FILE).write_text(graded.model_dump_json() + "\n", encoding="utf-8")
        corrections = Corrections(out)
        if summary := write_reviewed(staging, staging, graded, corrections):
            remarks.add("notice", *summary_sentences(summary), *corrections.unused(graded))
    _tell(remarks)
    return [photo.grade for photo in photos]


def _refuse_codes(entries: Sequence[ListedPhoto], real: Sequence[float], remarks: Remarks) -> None:
    """Stop at a clinician's code for "missing", which the sum of a visit's views would hide."""
    option = "add --real {0}, or set `grading.real_values: [{0}]`"
    for name in entries[0].columns if entries else ():
        if (kind := measure_kind(usual_measure(name) or name)) in ("count", "score"):
            cells = {replace(entry.where, column=name): entry.columns[name] for entry in entries}
            refuse_codes(cells.items(), kind, real, remarks, option)
    raise_all(remarks.problems)


def _note_doubts(
    photos: Sequence[GradedPhoto],
    visits: Sequence[Visit],
    followed: Followed,
    protocol: Protocol,
    remarks: Remarks,
) -> None:
    """Name the rows and photos that were graded otherwise than the user may expect."""

    def note(text: str, entries: Iterable[ListedPhoto]) -> None:
        if rows := [entry.where for entry in entries]:
            remarks.add("notice", text, at=rows)

    listed = [entry for visit in visits for entry in visit.entries]
    note(
        "the skin matches no earlier photo of that subject and view, so its lesions were not "
        "followed. Check that it is sharp, not mirrored, and of the same person and side.",
        (e for e in listed if e.path in followed and followed[e.path].is_unmatched),
    )
    mirrored = {p.path: "mirrored" in p.grade.flags for p in photos if p.grade.regions}
    note(
        f"by the side that the table names, it is {'no' if protocol.mirrored else 'a'} mirror "
        "image, and is taken so. Check that left and right are the subject's own.",
        (e for e in listed if mirrored.get(e.path, protocol.mirrored) != protocol.mirrored),
    )
    note(
        f"its visit is deferred, as {DOUBTS['missing_view']}.",
        (visit.entries[0] for visit in visits if "missing_view" in visit.grade.flags),
    )
    if protocol.leave_out and (whole := [p for p in photos if "no_regions" in p.grade.flags]):
        names = some([photo.grade.image for photo in whole])
        remarks.add("notice", f"{names}: nothing is left out, as {DOUBTS['no_regions']}.")


def _tell(remarks: Remarks) -> None:
    for notice in remarks.notices:
        logging.getLogger(__name__).warning("Notice: %s", notice)
    remarks.found.clear()


def _check_earlier_bundle(path: Path, grader: Grader, remarks: Remarks) -> None:
    if not path.exists():
        return
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        row = next(csv.DictReader(file), None)
    if row and (earlier := row.get("bundle")) != grader.provenance:
        remarks.add(
            "notice",
            f"{path}: replaced the grades of another bundle ({earlier or 'not named'}). Make "
            "again whatever you made from them, such as endpoints.",
        )


def _write_visits(out: Path, courses: Sequence[Course], grader: Grader, remarks: Remarks) -> None:
    visits = [point.visit for course in courses for point in course.points]
    measures = list(dict.fromkeys(n for visit in visits for n in counts_or_score(visit.grade)))
    timelines, names = {course.subject: course.timeline for course in courses}, grader.scale.grades
    retest = estimate_retest(visits, timelines) if measures else None
    write_visits(out / "visits.csv", courses, measures, retest, names, remarks)
    write_courses(out / "course.csv", courses, retest, names)
    write_course_page(out / COURSE_PAGE, courses, measures, retest, grader.bundle)
