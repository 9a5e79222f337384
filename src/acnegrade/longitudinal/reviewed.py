"""The grades and courses after review, and how well the readers agree."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from acnegrade.boxes import sum_by_type
from acnegrade.cohorts.photo_table import ListedPhoto
from acnegrade.cohorts.timeline import Timeline
from acnegrade.errors import Place
from acnegrade.evaluation.metrics import kappa
from acnegrade.inference.corrections import Corrections, Reader, Review
from acnegrade.inference.grade import Grade, GradedPhoto
from acnegrade.inference.graded_folder import Answer, GradedFolder, StoredPhoto
from acnegrade.inference.guards import GuardedPrediction
from acnegrade.inference.visits import Visit, build_visits
from acnegrade.longitudinal.course import Course, build_courses
from acnegrade.store.records import Record


def reviewed_grade(photo: StoredPhoto, review: Review | None, types: Sequence[str]) -> Grade:
    """Return a photo's grade with its readers' answer in place of the model's."""
    if review is None:
        return photo.grade
    answer = review.answer
    grade = replace(photo.grade, status="retake" if answer.retake else "graded", grade=answer.grade)
    if answer.lesions is not None:
        by_type = Counter(lesion.lesion_type for lesion in answer.lesions)
        typed = {name: by_type[name] for name in types if by_type.keys() <= set(types)}
        return replace(grade, count=len(answer.lesions), typed_counts=typed)
    # A reader who only graded has not lifted the doubt from a deferred count.
    is_sound = photo.grade.status == grade.status == "graded"
    return grade if is_sound else replace(grade, count=None, typed_counts={})


def reviewed_courses(graded: GradedFolder, reviews: Mapping[str, Review]) -> list[Course]:
    """Build the courses again from the reviewed photos, whose paths are their places."""
    names = graded.scale.grades

    def grade_visit(views: Sequence[GradedPhoto], doubts: Sequence[str]) -> Grade:
        grades = [view.grade for view in views]
        counts = [grade.count for grade in grades if grade.count is not None]
        is_counted = len(counts) == len(grades)
        return replace(
            max(grades, key=lambda grade: names.index(grade.grade or "")),
            status="deferred" if doubts or any(g.status != "graded" for g in grades) else "graded",
            count=sum(counts) if is_counted else None,
            typed_counts=sum_by_type(grade.typed_counts for grade in grades if is_counted),
            flags=tuple(doubts),
        )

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
    return build_courses(visits, timelines, grade_visit)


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
