"""An annotation's boxes, checked against their image and put into its pixels."""

from acnegrade.boxes import Boxes
from acnegrade.cohorts.annotations.classes import counted_as
from acnegrade.cohorts.annotations.marks import Annotation, Mark
from acnegrade.cohorts.annotations.orientation import is_sideways
from acnegrade.cohorts.annotations.repeats import one_for_each_lesion
from acnegrade.cohorts.annotations.shapes import Corners, area, around, centre
from acnegrade.cohorts.listing import Remarks
from acnegrade.config.schema import CohortFiles

MIN_INSIDE = 0.05  # the share of a box that must lie on the image
POINT_SIDE = 1 / 40  # of the image's longer side: a typical lesion, where a face fills the frame
AS_SQUARES = "points count as lesions, and each became a square of a fortieth of the photo's side"


def placed(
    annotation: Annotation, width: int, height: int, reading: CohortFiles, remarks: Remarks
) -> Boxes | None:
    """The boxes that count as lesions, or None if the annotation tells no count."""

    def refuse(problem: str) -> None:
        remarks.refuse(problem, "skip_bad_boxes", reading.skip_bad_boxes)

    stated = annotation.size if annotation.size and min(annotation.size) > 0 else (width, height)
    if stated != (width, height):
        sizes = f"drawn on an image of {stated[0]:g}×{stated[1]:g}, not {width}×{height}"
        if is_sideways(stated, width, height):
            refuse(f"{annotation.where}: {sizes}: the tool showed the photo on its side.")
            return None
        if not reading.rescale_boxes:
            remarks.problems.append(
                f"{annotation.where}: {sizes}. If that was a resized copy, set the cohort's "
                "`rescale_boxes: true`."
            )
            return None
    across, down = (
        (width, height) if annotation.relative else (width / stated[0], height / stated[1])
    )
    problems, marks = list(annotation.problems), []
    for mark in annotation.marks:
        untyped = annotation.was_draft and not mark.lesion_type  # a lesion, whatever types count
        if (lesion_type := "" if untyped else counted_as(mark.lesion_type, reading)) is None:
            continue
        x0, y0, x1, y1 = mark.corners
        box = x0 * across, y0 * down, x1 * across, y1 * down
        if mark.is_point:
            side = POINT_SIDE * max(width, height)
            box = around(*centre(box), side, side)
            annotation.notes.add(AS_SQUARES)
        clipped = max(box[0], 0), max(box[1], 0), min(box[2], width), min(box[3], height)
        if fault := _fault_of_shape(mark, annotation.relative) or _fault_of_place(box, clipped):
            problems.append(f"{mark.where}: {fault}.")
        else:
            marks.append(mark._replace(corners=clipped, lesion_type=lesion_type))
    for problem in problems:
        refuse(problem)
    if problems and not marks:
        if reading.skip_bad_boxes:
            annotation.notes.add("every mark was left out, so these count as not annotated")
        return None
    marks = one_for_each_lesion(marks, annotation.notes)
    return Boxes.of([(*mark.corners, 1) for mark in marks], [mark.lesion_type for mark in marks])


def _fault_of_shape(mark: Mark, relative: bool) -> str | None:
    x0, y0, x1, y1 = mark.corners
    if mark.is_point:
        return None
    if x1 < x0 or y1 < y0:
        return "the box's corners are swapped, so its width or height is negative"
    if x1 == x0 and y1 == y0:
        return "the box has no area, and may be a point or a stray click"
    if x1 == x0 or y1 == y0:
        return "the box has no area"
    if max(x1 - x0, y1 - y0) < 1 and not relative:
        return "the box is under a pixel wide. Corners are in pixels, not 0 to 1"
    return None


def _fault_of_place(box: Corners, clipped: Corners) -> str | None:
    left, top, right, bottom = clipped
    if right <= left or bottom <= top or area(clipped) < MIN_INSIDE * area(box):
        return "the box lies outside the image"
    return None
