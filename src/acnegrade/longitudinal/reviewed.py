"""The grades and courses after review, and how well the readers agree."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from acnegrade.cohorts.photo_table import ListedPhoto
from acnegrade.cohorts.timeline import Timeline
from acnegrade.errors import Place
from acnegrade.evaluation.metrics import kappa
from acnegrade.inference.corrections import Corrections, Reader, Review
from acnegrade.inference.counting import with_counts
from acnegrade.inference.grade import Grade, GradedPhoto
from acnegrade.inference.graded_folder import Answer, GradedFolder, StoredPhoto, Unshared
from acnegrade.inference.guards import GuardedPrediction
from acnegrade.inference.visits import Visit, build_visits
from acnegrade.longitudinal.course import Course, TimePoint, build_courses
from acnegrade.schema import count_column
from acnegrade.store.records import Record


def reviewed_grade(photo: StoredPhoto, review: Review | None, types: Sequence[str]) -> Grade:
    """Return a photo's grade with its readers' answer in place of the model's."""
    if review is None:
        return photo.grade
    answer = review.answer
    grade = replace(photo.grade, status="retake" if answer.retake else "graded", grade=answer.grade)
    if answer.lesions is None:
        # A reader who only graded has not lifted the doubt from a deferred count.
        return grade if photo.grade.status == grade.status == "graded" else _uncounted(grade)
    if set(answer.lesions) == set(photo.lesions or ()) and len(answer.lesions) == grade.count:
        return grade
    boxes = tuple(box for box in photo.placed(answer.lesions) if box.counted)
    by_type = Counter(box.lesion_type for box in boxes)
    typed = {name: by_type[name] for name in types if by_type.keys() <= set(types)}
    grade = replace(grade, count=len(boxes), typed_counts=typed, boxes=boxes)
    return with_counts(grade, [grade])


def reviewed_courses(graded: GradedFolder, reviews: Mapping[str, Review]) -> list[Course]:
    """Build the courses again from the reviewed photos, whose paths are their places."""
    names = graded.scale.grades

    def grade_visit(views: Sequence[GradedPhoto], doubts: Sequence[str]) -> Grade:
        grades = [view.grade for view in views]
        worst = max(grades, key=lambda grade: names.index(grade.grade or ""))
        status = "deferred" if doubts or any(g.status != "graded" for g in grades) else "graded"
        return with_counts(replace(_uncounted(worst), status=status, flags=tuple(doubts)), grades)

    photos = [
        GradedPhoto(
            Path(str(place)),
            GuardedPrediction(),
            reviewed_grade(photo, reviews.get(photo.sha256), graded.types),
        )
        for place, photo in enumerate(graded.photos)
    ]
    entries = [
        ListedPhoto(
            photos[r.photo].path, Place(""), r.subject, r.visit, r.view, "", {"side": r.side}
        )
        for r in graded.rows
    ]
    timelines = {s: Timeline(t.visits, {}, t.baseline) for s, t in graded.timelines.items()}
    visits = build_visits(entries, timelines, photos, grade_visit, graded.split_face)
    for place, (visit, models) in enumerate(zip(visits, graded.visits, strict=True)):
        if not reviews_of(visit, graded, reviews):
            visits[place] = replace(visit, grade=models)
        elif models.status == "graded" and visit.views and "missing_view" not in visit.grade.flags:
            # A milder view's wide set did not defer the visit before, and does not now.
            visits[place] = replace(visit, grade=replace(visit.grade, status="graded"))
    courses, shared = build_courses(visits, timelines, grade_visit), iter(graded.unshared)
    return [
        replace(course, points=[_on_shared_skin(p, next(shared, None)) for p in course.points])
        for course in courses
    ]


def _uncounted(grade: Grade) -> Grade:
    return replace(grade, count=None, typed_counts={}, region_counts={}, coverage=None)


def _on_shared_skin(point: TimePoint, unshared: tuple[Unshared, Unshared] | None) -> TimePoint:
    """Keep a change to the skin that both visits show, leaving out as many as the model did."""
    if not (point.pair and unshared):
        return point

    def kept(grade: Grade, left_out: Unshared) -> Grade:
        def less(count: int, measure: str) -> int:
            return max(0, count - round(left_out.get(measure, 0)))

        typed = {name: less(n, count_column(name)) for name, n in grade.typed_counts.items()}
        count = None if grade.count is None else less(grade.count, "count")
        return replace(grade, count=count, typed_counts=typed)

    return replace(point, pair=(kept(point.pair[0], unshared[0]), kept(point.pair[1], unshared[1])))


def reviews_of(visit: Visit, graded: GradedFolder, reviews: Mapping[str, Review]) -> list[Review]:
    """Return the reviews of the photos of a visit that `reviewed_courses` built."""
    hashes = (graded.photos[int(entry.path.name)].sha256 for entry in visit.entries)
    return [reviews[sha256] for sha256 in hashes if sha256 in reviews]


def reader_agreement(graded: GradedFolder, corrections: Corrections) -> Iterator[Record]:
    """Compare each two readers on the photos that both graded, and blind ones with the model."""
    names, model = graded.scale.grades, Reader("the model", blind=False)
    answers: dict[Reader, dict[str, Answer]] = {}
    for photo in graded.photos:
        for reader, (answer, _) in corrections.readings(photo.sha256, names).items():
            answers.setdefault(reader, {})[photo.sha256] = answer
    pairs = [*combinations(sorted(answers), 2), *((r, model) for r in sorted(answers) if r.blind)]
    of_model = {photo.sha256: photo.answer for photo in graded.photos}
    for first, second in pairs:
        theirs = of_model if second is model else answers[second]
        confusion, gaps = np.zeros((len(names), len(names))), []
        for one, other in ((own, theirs[h]) for h, own in answers[first].items() if h in theirs):
            if one.grade and other.grade and not (one.retake or other.retake):
                confusion[names.index(one.grade), names.index(other.grade)] += 1
                if one.lesions is not None and other.lesions is not None:
                    gaps.append(abs(len(one.lesions) - len(other.lesions)))
        if photos := int(confusion.sum()):
            is_varied = confusion.diagonal().max() < photos  # or chance alone explains it
            yield {
                "first": str(first),
                "second": str(second),
                "photos": photos,
                "same_grade": int(confusion.trace()),
                "kappa": float(kappa(confusion)) if is_varied else None,
                "count_difference": float(np.mean(gaps)) if gaps else None,
                "independent": first.blind or second.blind,
            }
