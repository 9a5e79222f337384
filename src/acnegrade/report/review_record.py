"""From a grading's results to graded.json: each photo's marks, its face and its evidence."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from acnegrade.boxes import Boxes, sum_by_type
from acnegrade.cohorts.arms import ARM
from acnegrade.cohorts.photo_table import ListedPhoto
from acnegrade.inference.grade import GradedPhoto
from acnegrade.inference.graded_folder import (
    GradedFolder,
    Lesion,
    StoredPhoto,
    StoredRow,
    StoredTimeline,
    places_of,
)
from acnegrade.inference.grader import Grader
from acnegrade.inference.guards import GuardedPrediction
from acnegrade.inference.views import side_of
from acnegrade.longitudinal.course import Course
from acnegrade.text import normalise_name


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
            c.subject: StoredTimeline(visits=c.timeline.visits, baseline=c.timeline.baseline)
            for c in courses
        },
        split_face=any(course.side is not None for course in courses),
        visits=[point.visit.grade for course in courses for point in course.points],
    )


def _marks(guarded: GuardedPrediction) -> tuple[Lesion, ...] | None:
    """Mark as many lesions of each type as were counted, so that accepting changes no count.

    The count is the folds' mean and is scaled to a rater's, so the boxes can be a few more or less.
    """
    if guarded.count is None:
        return None
    boxes = (guarded.median_fold.boxes or Boxes.of()).ranked()[: guarded.count]
    spare = _spare_places(guarded, boxes.typical_side)
    while len(boxes) < guarded.count and len(spare := spare[~boxes.contain(spare.centres)]):
        boxes, spare = Boxes.of([*boxes.rows, spare.rows[0]], [*boxes.lesion_type, None]), spare[1:]
    left, types = Counter(guarded.typed_counts), []
    for name in boxes.lesion_type:
        types.append(name if left[name] > 0 else None)
        left[name] -= 1
    lacking = left.elements()
    rows = zip(boxes.corners.astype(float).round(1).tolist(), types, strict=True)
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
    return Boxes.of(np.column_stack([corners, (density + is_peak)[density > 0]])).ranked()


def _face(guarded: GuardedPrediction) -> tuple[int, int, int, int] | None:
    """Return the corners of the square that was searched, so that no mark lies out of sight."""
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
