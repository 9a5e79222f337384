"""Grading a batch of photos into a folder of tables, for the command and the workflow alike."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from acnegrade.cohorts.listing import Remarks
from acnegrade.cohorts.owners import note_owners
from acnegrade.cohorts.withdrawn import refuse_photo, refuse_subject
from acnegrade.config.columns import OwnNames
from acnegrade.config.jobs import GradingJob, Withdrawn
from acnegrade.errors import NOTICE, UserError
from acnegrade.files import file_sha256
from acnegrade.grading.grader import Assessed, Grade, Grader, open_automatic, photo_files
from acnegrade.grading.kept_columns import cells_of_visits, with_kept
from acnegrade.grading.photo_sheet import Entry, read_photo_sheet
from acnegrade.grading.review import MARK_FILE, remove_review, write_review
from acnegrade.grading.visits import Visit, visits_of
from acnegrade.guards.verdict import Verdict
from acnegrade.runtime import Runtime
from acnegrade.sheets.selection import Condition
from acnegrade.sheets.text import encoding_hint
from acnegrade.store.exports import write_csv
from acnegrade.store.locks import taking_turns
from acnegrade.versions import FORMATS

GRADES_FILE = "grades.csv"
VISIT_FILES = ("visits.csv", "course.csv")
REVIEW_FOLDER = "review"
LAST_COLUMNS = {"notice": NOTICE, "format_version": FORMATS["grades"]}


def grade_folder(job: GradingJob, runtime: Runtime, bundle: Path, out: Path) -> None:
    grader = Grader(open_automatic(bundle, job.encoders), runtime, routing=job.routing)
    grade_into(out, grader, [job.photos], job.table, {}, job.review, job.withdrawn)


def grade_into(
    out: Path,
    grader: Grader,
    paths: Sequence[Path],
    table: Path | None,
    columns: OwnNames,
    review: bool,
    withdrawn: Withdrawn | None = None,
    conditions: Sequence[Condition] = (),
) -> list[Grade]:
    files = photo_files(paths, without=out / REVIEW_FOLDER)
    remarks = Remarks()
    entries = (
        read_photo_sheet(table, files, columns, "subject", remarks, conditions) if table else []
    )
    if conditions:
        chosen = {entry.path for entry in entries}
        files = [file for file in files if file in chosen]
    for notice in remarks.notices:
        logging.getLogger(__name__).warning("Notice: %s", notice)
    if entries or withdrawn:
        take_in(files, entries, withdrawn, grader.runtime.cache)
    written = [GRADES_FILE, *(VISIT_FILES if table else ()), *([REVIEW_FOLDER] if review else ())]
    out.mkdir(parents=True, exist_ok=True)
    with taking_turns(out):
        if taken := [out / n for n in written if (out / n).exists() and not _is_ours(out / n)]:
            raise UserError(
                f"{taken[0]}: is not acnegrade's, and would be replaced. Choose another --out."
            )
        assessed, given = grader.assess(files), set(files)
        assessed += [_absent(entry.path, grader) for entry in entries if entry.path not in given]
        _write_tables(out, assessed, entries, grader)
        if review:
            write_review(assessed, grader, out / REVIEW_FOLDER)
    return [each.grade for each in assessed]


def _absent(path: Path, grader: Grader) -> Assessed:
    reason = f"listed in the table, but not among the photos.{encoding_hint(str(path))}"
    verdict = Verdict(reason.removesuffix("."))
    return Assessed(path, verdict, grader.worded(str(path), verdict))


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


def remove_grades(out: Path, tables: Sequence[str] = (GRADES_FILE, *VISIT_FILES)) -> None:
    """Our tables and review page, but nothing that a user put beside them."""
    for path in filter(_is_ours, (out / name for name in tables)):
        path.unlink()
    remove_review(out / REVIEW_FOLDER)


def _write_tables(
    out: Path, assessed: Sequence[Assessed], entries: Sequence[Entry], grader: Grader
) -> None:
    names, listed = grader.scale.grades, {entry.path: entry for entry in entries}
    about = ["subject", "visit", "view"] if entries else []
    rows = [
        {"image": grade.image, **_cells(grade, names)}
        | {name: getattr(listed.get(path), name, "") for name in about}
        | {"score": _rounded(grade.score)}
        for path, _, grade in assessed
    ]
    kept = [listed[each.path].columns if each.path in listed else {} for each in assessed]
    _write(out / GRADES_FILE, rows, kept)
    remove_grades(out, VISIT_FILES)  # what an earlier run left would not go with these grades
    if visits := visits_of(entries, {each.path: each for each in assessed}, grader):
        about_visit = ("subject", "visit", "photos", "graded")
        rows = [
            {name: getattr(visit, name) for name in about_visit}
            | _cells(visit.grade, names)
            | {"score": _rounded(visit.grade.score)}
            for visit in visits
        ]
        _write(out / "visits.csv", rows, cells_of_visits([visit.entries for visit in visits]))
        subjects = groupby(visits, lambda visit: visit.subject)
        _write(out / "course.csv", [_course(list(its), names) for _, its in subjects])


def _cells(grade: Grade, names: Sequence[str]) -> dict[str, object]:
    return {
        "status": grade.status,
        "grade": grade.grade,
        **{f"p_{name}": _rounded(grade.probabilities.get(name)) for name in names},
        "count": grade.count,
        "plausible": "; ".join(grade.plausible),
        "gate": _rounded(grade.gate),
        "flags": "; ".join(grade.flags),
        **{name: getattr(grade, name) for name in ("reason", "route", "message", "wording")},
    }


def _course(visits: Sequence[Visit], names: Sequence[str]) -> dict[str, object]:
    graded = [visit.grade for visit in visits if visit.grade.status == "graded"]
    steps = [names.index(grade.grade) for grade in graded if grade.grade is not None]
    several = len(graded) > 1
    apart = several and set(graded[0].plausible).isdisjoint(graded[-1].plausible)
    return {
        "subject": visits[0].subject,
        "visits": len(visits),
        "order": "time" if visits[0].in_time else "as in the table",
        "course": "; ".join(
            f"{visit.visit or 'visit'}: {visit.grade.grade or 'no grade'}"
            + " (deferred)" * (visit.grade.status == "deferred")
            for visit in visits
        ),
        "first": graded[0].grade if graded else None,
        "last": graded[-1].grade if graded else None,
        "change": steps[-1] - steps[0] if several else None,
        "beyond_doubt": apart if several else None,
    }


def _write(
    path: Path, rows: Sequence[Mapping[str, object]], kept: Sequence[Mapping[str, str]] = ()
) -> None:
    full = [{**row, **LAST_COLUMNS} for row in with_kept(rows, kept, LAST_COLUMNS)]
    write_csv(path, list(full[0]), (list(row.values()) for row in full))


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return (path / MARK_FILE).exists()
    header = path.read_bytes().partition(b"\n")[0].rstrip()
    return header.endswith(",".join(LAST_COLUMNS).encode())


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 6)
