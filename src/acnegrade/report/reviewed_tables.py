"""Puts the reviewed values beside the model's own, in the tables and the course of `grade`.

It needs no bundle and no photo, so it can follow each correction within seconds.
"""

import csv
import re
from collections import UserString
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from acnegrade.errors import UserError
from acnegrade.features.regions import REGIONS
from acnegrade.files import digest
from acnegrade.inference.corrections import CORRECTIONS_FILE, Corrections, Review
from acnegrade.inference.grade import Grade
from acnegrade.inference.graded_folder import GRADED_FILE, GradedFolder, Lesion
from acnegrade.longitudinal.course import Course, TimePoint
from acnegrade.longitudinal.measures import REVIEW_COLUMN, REVIEWED, SAME_SKIN
from acnegrade.longitudinal.provenance import REVIEW_FILE, row_check
from acnegrade.longitudinal.retest import counts_or_score
from acnegrade.longitudinal.reviewed import (
    reader_agreement,
    reviewed_courses,
    reviewed_grade,
    reviews_of,
)
from acnegrade.longitudinal.visit_sheet import OTHER_VIEWS
from acnegrade.report.course import COURSE_PAGE
from acnegrade.report.grade_tables import LAST_COLUMNS
from acnegrade.report.html import TEMPLATES
from acnegrade.schema import count_column
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.records import Record, read_record, write_record
from acnegrade.text import counted, normalise_name, write_csv

LESIONS_FILE = "reviewed_lesions.csv"
REVIEWED_FILES = (REVIEW_FILE, LESIONS_FILE)
AMENDED = ("grades.csv", "visits.csv", "course.csv", COURSE_PAGE)
SLOT = re.compile(r"<!-- reviewed (\w+) -->.*?<!-- /reviewed -->", re.DOTALL)

Cells = dict[str, object]


def update_tables(folder: Path) -> Record | None:
    """Bring a graded folder up to date with its corrections, and return the review's summary."""
    if not ((folder / CORRECTIONS_FILE).exists() or (folder / REVIEW_FILE).exists()):
        return None
    summary = (
        read_record(folder / REVIEW_FILE, "review") if (folder / REVIEW_FILE).exists() else None
    )
    if summary and summary["corrections"] == _fingerprint(Corrections(folder)):
        return summary
    with OutputFolder(folder) as output, output.update("grade") as staging:
        if not (folder / CORRECTIONS_FILE).exists():
            raise UserError(
                f"{folder / CORRECTIONS_FILE}: is missing. Put it back or, to do without the "
                "corrections, grade the photos again."
            )
        for name in output.edited("grade", [GRADED_FILE, "lesions.csv", *AMENDED, *REVIEWED_FILES]):
            raise UserError(
                f"{folder / name}: was edited, so it cannot take in the latest corrections, which "
                f"are safe in {CORRECTIONS_FILE}. Move or rename it, and grade the photos again."
            )
        return write_reviewed(folder, staging, GradedFolder.read(folder), Corrections(folder))


def write_reviewed(
    source: Path, out: Path, graded: GradedFolder, corrections: Corrections
) -> Record | None:
    """Copy the tables from `source` to `out` with today's reviewed values, and sum those up."""
    reviews = corrections.reviews(graded)
    courses = reviewed_courses(graded, reviews) if reviews else []
    counts = ["count", *map(count_column, graded.types)] * (graded.learnt in ("boxes", "counts"))
    regions = REGIONS if any(photo.grade.region_counts for photo in graded.photos) else ()

    def cells(own: Sequence[Review], grade: Grade) -> Cells:
        amounts = counts_or_score(grade)
        values = {
            "by": "; ".join(sorted({reader for review in own for reader in review.readers})),
            "status": grade.status,
            "grade": grade.grade,
            **{name: amounts.get(name) for name in counts},
            **{count_column(name): grade.region_counts.get(name) for name in regions},
        }
        return _tally(own) | {REVIEWED + n: value if own else None for n, value in values.items()}

    def photo_cells() -> Iterator[Cells]:
        for photo in graded.photos if reviews else ():
            review = reviews.get(photo.sha256)
            yield cells([review] if review else [], reviewed_grade(photo, review, graded.types))

    def visit_cells(course: Course) -> Iterator[Cells]:
        own = {p.visit.visit: reviews_of(p.visit, graded, reviews) for p in course.points}
        for point in course.points:
            mine, grade = own[point.visit.visit], point.visit.grade
            is_touched = mine or own.get(course.timeline.baseline or "")
            changes = _changes(point, counts, graded.scale.grades)
            changes[SAME_SKIN] = point.count_same_skin
            yield {
                **cells(mine, grade),
                "reviewed_flags": "; ".join(
                    f for f in grade.flags if is_touched and f in OTHER_VIEWS
                ),
                **{REVIEWED + n: value if is_touched else None for n, value in changes.items()},
            }

    visits = [list(visit_cells(course)) for course in courses]
    by_course = [
        list(zip(c.points, rows, strict=True)) for c, rows in zip(courses, visits, strict=True)
    ]
    _amend(source / "grades.csv", out, list(photo_cells()))
    if graded.visits:
        _amend(source / "visits.csv", out, [row for rows in visits for row in rows], True)
        _amend(source / "course.csv", out, list(map(_course_cells, by_course)))
    if not corrections.path.exists():
        return None
    everything = [reviews[photo.sha256] for photo in graded.photos if photo.sha256 in reviews]
    summary = {
        "photos": len(graded.photos),
        "reviewed": len(everything),
        "changed": sum(review.is_changed for review in everything),
        "agreement": list(reader_agreement(graded, corrections)),
        "corrections": _fingerprint(corrections),
    }
    write_record(out / REVIEW_FILE, "review", summary)
    header = ["image", *Lesion._fields, "region", "lesion", "review", *LAST_COLUMNS]
    write_csv(
        out / LESIONS_FILE, header, _lesion_rows(graded, reviews, _ids(source / "lesions.csv"))
    )
    if graded.visits and (source / COURSE_PAGE).exists():
        fill = TEMPLATES.get_template("reviewed_course.html").render

        def filled(slot: re.Match[str]) -> str:
            rows = by_course[int(slot[1])] if slot[1].isdecimal() and reviews else []
            told = summary_sentences(summary) if slot[1] == "summary" and reviews else []
            text = fill(
                rows=rows, told=told, counts=counts, models=models, amounts=counts_or_score
            ).strip()
            return f"<!-- reviewed {slot[1]} -->{text}<!-- /reviewed -->"

        keys = ((c.subject, c.side, point.visit.visit) for c in courses for point in c.points)
        models = dict(zip(keys, graded.visits, strict=False))
        page = (source / COURSE_PAGE).read_text(encoding="utf-8")
        (out / COURSE_PAGE).write_text(SLOT.sub(filled, page), encoding="utf-8")
    return summary


def summary_sentences(summary: Record) -> list[str]:
    """Say how many photos were reviewed and changed, and how well the readers agree."""
    told = [
        f"Readers reviewed {summary['reviewed']} of {counted(summary['photos'], 'photo')}, and "
        f"changed {summary['changed']}."
        + " For the others, the model's values stand."
        * (summary["reviewed"] < summary["photos"])
    ]
    for pair in summary["agreement"]:
        text = (
            f"{pair['first']} and {pair['second']} gave the same grade to {pair['same_grade']} of "
            f"{counted(pair['photos'], 'photo')}"
        )
        if pair["kappa"] is not None:
            text += f" (weighted kappa {pair['kappa']:z.2f})"
        if pair["count_difference"] is not None:
            text += f", and their counts differ by {pair['count_difference']:.1f} on average"
        anchored = " Both saw the model's answer, which draws them together."
        told.append(f"{text}." + anchored * (not pair["independent"]))
    return told


def _tally(reviews: Sequence[Review]) -> Cells:
    return {"photos_reviewed": len(reviews), "photos_changed": sum(r.is_changed for r in reviews)}


def _changes(point: TimePoint, counts: Sequence[str], names: Sequence[str]) -> Cells:
    steps = [names.index(grade.grade or "") for grade in point.pair or ()]
    changes: Cells = {"change_grade": steps[1] - steps[0] if steps else None}
    for name in counts:
        change = point.change(name, None)
        changes |= {
            f"change_{name}": change.change,
            f"percent_change_{name}": change.percent_change,
        }
    return changes


def _course_cells(visits: Sequence[tuple[TimePoint, Cells]]) -> Cells:
    tally = {name: sum(int(str(row[name])) for _, row in visits) for name in _tally([])}
    course = "; ".join(
        f"{point.visit.visit or 'visit'}: {point.visit.grade.grade or 'no grade'}"
        + " (deferred)" * (point.visit.grade.status == "deferred")
        + " (not reviewed)" * (not row["photos_reviewed"])
        for point, row in visits
    )
    return {**tally, "reviewed_course": course if tally["photos_reviewed"] else None}


def _ids(lesions: Path) -> dict[tuple[object, ...], str]:
    """Return the ids of the followed lesions, by their photo and their corners as marked."""
    if not lesions.exists():
        return {}
    with lesions.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row.get("lesion")]
    corners = np.round([[float(row[n]) for n in Lesion._fields[:4]] for row in rows], 1).tolist()
    return {(r["image"], *c): r["lesion"] for r, c in zip(rows, corners, strict=True)}


def _lesion_rows(
    graded: GradedFolder, reviews: Mapping[str, Review], ids: Mapping[tuple[object, ...], str]
) -> Iterable[list[object]]:
    for photo in graded.photos:
        if (review := reviews.get(photo.sha256)) and review.answer.lesions is not None:
            marked = {lesion[:4]: lesion for lesion in photo.lesions or ()}
            for lesion, box in zip(
                review.answer.lesions, photo.placed(review.answer.lesions), strict=True
            ):
                was = marked.pop(lesion[:4], None)
                verdict = "added" if was is None else "kept" if was == lesion else "retyped"
                name = ids.get((photo.grade.image, *lesion[:4]))
                yield [
                    photo.grade.image,
                    *lesion,
                    box.region,
                    name,
                    verdict,
                    *LAST_COLUMNS.values(),
                ]


def _amend(table: Path, out: Path, added: Sequence[Cells], is_checked: bool = False) -> None:
    """Replace a table's columns of the review. They stand after the model's grade and counts."""
    if not table.exists():
        return
    with table.open(encoding="utf-8-sig", newline="") as file:
        header, *lines = csv.reader(file)
    kept = [name for name in header if not REVIEW_COLUMN.fullmatch(normalise_name(name))]
    place = kept.index("plausible" if "plausible" in kept else "first")
    ours = (
        name
        for name in (added[0] if added else ())
        if name != REVIEWED + SAME_SKIN or SAME_SKIN in kept
    )
    names = [*kept[:place], *ours, *kept[place:]]
    names[-2:-2] = ["row_check"] * is_checked
    rows = []
    for line, cells in zip(lines, added or [{}] * len(lines), strict=True):
        # These cells are escaped already, and as strings they would be escaped again.
        row: Cells = {name: UserString(text) for name, text in zip(header, line, strict=True)}
        row = {name: cells.get(name, row.get(name)) for name in names}
        row["row_check"] = is_checked and row_check(row)
        rows.append([row[name] for name in names])
    write_csv(out / table.name, names, rows)


def _fingerprint(corrections: Corrections) -> str:
    return (
        digest([line.model_dump_json() for line in corrections.lines]) * corrections.path.exists()
    )
