"""From a grading's results to graded.json: each photo's marks, its face and its evidence."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from acnegrade.boxes import Boxes, sum_by_type
from acnegrade.cohorts.arms import ARM
from acnegrade.cohorts.photo_table import ListedPhoto
from acnegrade.features.regions import REGIONS
from acnegrade.inference.counting import region_maps
from acnegrade.inference.grade import GradedPhoto
from acnegrade.inference.graded_folder import (
    GradedFolder,
    Lesion,
    StoredPhoto,
    StoredRow,
    StoredTimeline,
    Unshared,
    places_of,
)
from acnegrade.inference.grader import Grader
from acnegrade.inference.guards import GuardedPrediction
from acnegrade.inference.views import side_of
from acnegrade.inference.visits import Visit
from acnegrade.longitudinal.course import Course, TimePoint, build_courses
from acnegrade.longitudinal.retest import counts_or_score
from acnegrade.text import normalise_name

MOST_SPARE = 500
AROUND_A_FACE = 0.08  # of its longer side


def describe_folder(
    folder: Path,
    grader: Grader,
    photos: Sequence[GradedPhoto],
    hashes: Mapping[Path, str],
    entries: Sequence[ListedPhoto],
    courses: Sequence[Course],
) -> GradedFolder:
    config, places = grader.bundle.config, {photo.path: n for n, photo in enumerate(photos)}
    learnt = (p.learnt for photo in photos for p in photo.guarded.predictions if config.detector)
    arm = next((n for e in entries[:1] for n in e.columns if ARM.fullmatch(normalise_name(n))), "")
    points = [point for course in courses for point in course.points]
    timelines = {course.subject: course.timeline for course in courses}
    unfollowed = build_courses([point.visit for point in points], timelines, grader.grade_visit)
    wholes = (point for course in unfollowed for point in course.points)
    counts_for = dict(pair for point in points for pair in _regions_by_view(point.visit))
    return GradedFolder(
        model=config.model,
        bundle=grader.provenance,
        scale=grader.scale,
        types=list(sum_by_type(photo.grade.typed_counts for photo in photos)),
        learnt=next(learnt, None),
        synthetic=config.synthetic,
        photos=[
            StoredPhoto(
                sha256=hashes.get(path, ""),
                places=places_of(path, folder),
                grade=grade,
                lesions=_marks(guarded),
                face=_face(guarded),
                counts_for=counts_for.get(path, []),
                evidence=list(_evidence(guarded, config.scale.grades)),
            )
            for path, guarded, grade in photos
        ],
        rows=[
            StoredRow(
                photo=places[e.path],
                subject=e.subject,
                visit=e.visit,
                view=e.view,
                side=side_of(e),
                arm=e.columns.get(arm, ""),
            )
            for e in entries
        ],
        timelines={
            s: StoredTimeline(visits=t.visits, baseline=t.baseline) for s, t in timelines.items()
        },
        split_face=any(course.side is not None for course in courses),
        visits=[point.visit.grade for point in points],
        unshared=list(map(_unshared, points, wholes)),
    )


def _regions_by_view(visit: Visit) -> Iterator[tuple[Path, list[str]]]:
    views = list(visit.views.values())
    maps = region_maps([view.grade for view in views]) if views[1:] else []
    for view, regions in zip(views, maps, strict=False):
        if regions:
            own = {
                z.region for z, area in regions.areas.items() if area and z not in regions.left_out
            }
            yield view.path, [name.replace("_", " ") for name in REGIONS if name in own]


def _unshared(point: TimePoint, whole: TimePoint) -> tuple[Unshared, Unshared] | None:
    if not (point.pair and whole.pair) or point.pair == whole.pair:
        return None
    before, after = (
        {name: n - counts_or_score(part).get(name, n) for name, n in counts_or_score(grade).items()}
        for part, grade in zip(point.pair, whole.pair, strict=True)
    )
    return before, after


def _marks(guarded: GuardedPrediction) -> tuple[Lesion, ...] | None:
    """Mark as many lesions of each type as were counted, so that accepting changes no count.

    The count is the folds' mean and is scaled to a rater's, so the boxes can be a few more or less.
    """
    if guarded.count is None:
        return None
    boxes = guarded.median_fold.boxes or Boxes.of()
    spare = _spare_places(guarded, boxes.typical_side) if guarded.count else Boxes.of()
    if regions := guarded.regions:
        boxes, spare = (some[regions.counts(some.centres)] for some in (boxes, spare))
    boxes = boxes.ranked()[: guarded.count]
    while len(boxes) < guarded.count and len(spare := spare[~boxes.contain(spare.centres)]):
        boxes, spare = Boxes.of([*boxes.rows, spare.rows[0]], [*boxes.lesion_type, None]), spare[1:]
    left, types = Counter(guarded.typed_counts), []
    for name in boxes.lesion_type:
        types.append(name if left[name] > 0 else None)
        left[name] -= 1
    lacking = left.elements()
    rows = zip(boxes.corners.astype(float).round(3).round(1).tolist(), types, strict=True)
    return tuple(Lesion._make([*corners, name or next(lacking, None)]) for corners, name in rows)


def _spare_places(guarded: GuardedPrediction, side: float | None) -> Boxes:
    """List where further lesions are likeliest: the map's peaks, or else the folds' boxes."""
    size, density = guarded.predictions[0].size, guarded.density
    if density is None or size is None:
        return Boxes.of(
            [row for p in guarded.predictions if p.boxes for row in p.boxes.rows]
        ).ranked()
    cell = np.divide(size, density.shape[::-1])
    is_peak = density >= cv2.dilate(density, np.ones((3, 3)))
    centres, half = (np.argwhere(density > 0)[:, ::-1] + 0.5) * cell, (side or cell.mean()) / 2
    corners = np.hstack([centres - half, centres + half]).clip(0, [*size, *size])
    return Boxes.of(np.column_stack([corners, (density + is_peak)[density > 0]])).ranked()[
        :MOST_SPARE
    ]


def _face(guarded: GuardedPrediction) -> tuple[int, int, int, int] | None:
    """Return the corners of the face's skin, or else of the square that was searched."""
    if (regions := guarded.regions) and len(skin := regions.skin_points()):
        boxes = guarded.median_fold.boxes or Boxes.of()
        points = np.vstack([skin, boxes.centres[regions.counts(boxes.centres)]])
        margin = AROUND_A_FACE * np.ptp(points, axis=0).max()
        return tuple(
            np.hstack([points.min(0) - margin, points.max(0) + margin]).astype(int).tolist()
        )
    if not (guarded.predictions and (frame := guarded.predictions[0].frame) and frame.faces):
        return None
    left, top, width, height = frame.window
    return left, top, left + width, top + height


def _evidence(guarded: GuardedPrediction, names: Sequence[str]) -> Iterator[str]:
    """Say how the lesions and the whole face led to the grade, where the model keeps them apart."""
    fused, whole_face = guarded.model_probabilities, guarded.global_probabilities
    if fused is None:
        return
    if whole_face is not None:
        fused = whole_face if guarded.gate == 0 else fused
        yield (
            f"By its overall look alone, the face is {names[int(whole_face.argmax())]} "
            f"({whole_face.max():.0%}). The lesions moved that by "
            f"{(fused - whole_face) @ np.arange(len(fused)):+z.2f} grades"
            + ("." if guarded.gate is None else f", and had a weight of {guarded.gate:.0%}.")
        )
    if by_fold := [fold.contributions for fold in guarded.predictions if fold.contributions]:
        grade = int(fused.argmax())
        logits = {n: np.mean([parts[n][1 + grade] for parts in by_fold]) for n in by_fold[0]}
        ranked = sorted(logits, key=lambda name: -abs(logits[name]))
        parts = ", ".join(f"{name} {logits[name]:+z.2f}" for name in ranked)
        yield f"What spoke for (+) and against (−) {names[grade]}, beside a typical photo: {parts}."
