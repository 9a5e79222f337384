"""Finds the image that an annotation is about, and puts its boxes into that image's pixels."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from statistics import median

from PIL.Image import Transpose

from acnegrade.boxes import Boxes
from acnegrade.cohorts.annotations.classes import counted_as
from acnegrade.cohorts.annotations.marks import (
    Annotation,
    Corners,
    Mark,
    area,
    bounding_box,
    centre,
    contains_point,
    from_centre,
)
from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.photo_formats import read_photo_bytes
from acnegrade.cohorts.photos import OpenedPhoto, Photo
from acnegrade.errors import RemarkKind, Remarks, UserError, some
from acnegrade.schema import CohortFiles
from acnegrade.text import encoding_hint, plain

RENAMED_NOTE = (
    "the names had been changed by a tool and were matched to these photos, whose boxes fit "
    "unless the tool also cropped, padded or turned them"
)
OUT_OF_DATE = (
    "the entries of these photos also state the name of another photo, which was taken to be out "
    "of date"
)
NAMES_TRIED = (
    "Each was also tried without its folders, Label Studio's upload prefix and Roboflow's suffix, "
    "and then matched none, or several, or one that has other boxes."
)

QUARTER_TURNS = Transpose.ROTATE_90, Transpose.ROTATE_270, Transpose.TRANSPOSE, Transpose.TRANSVERSE
FEWEST_BOXES = 50  # before their median shape tells on which pixels they were drawn
EXIF_NOTE = (
    "EXIF turns or mirrors these photos, and their boxes were read as drawn on the upright photo, "
    "which is wrong if the tool ignored EXIF"
)

DUPLICATE_IOU = 0.9  # IoU. Of ACNE04's neighbouring lesions, none overlap by more than 0.85.

MIN_INSIDE = 0.05  # the share of a box that must lie on the image
POINT_SIDE = 1 / 40  # of the image's longer side: a typical lesion, where a face fills the frame
POINTS_NOTE = "points count as lesions, and each became a square of a fortieth of the photo's side"


def match_to_images(
    annotations: Iterable[Annotation], source: str, names: PhotoNames, remarks: Remarks
) -> dict[str, Annotation]:
    claims, strays = _claim_images(annotations, names, remarks)
    for image, (first, *others) in claims.items():
        for other in others:
            remarks.add(
                "problem",
                f"{other.where}: {image} already has its boxes in {first.where}. Export each photo "
                "once, by one rater and without augmented copies or tiles. Of two formats in a "
                "folder, the cohort's `box_suffix` picks one.",
            )
    failures = (first.failure for first, *_ in claims.values() if first.failure)
    remarks.add("problem", *dict.fromkeys(failures))
    kind: RemarkKind = "notice" if claims else "problem"
    remarks.add(kind, *dict.fromkeys(stray.failure for stray in strays if stray.failure))
    if unknown := [stray.names[0] for stray in strays if not stray.failure]:
        hint = NAMES_TRIED + encoding_hint(*unknown)
        remarks.add(kind, f"{source}: names that match no image: {some(unknown)}. {hint}")
    return {image: first for image, (first, *_) in claims.items() if not first.failure}


def _claim_images(
    annotations: Iterable[Annotation], names: PhotoNames, remarks: Remarks
) -> tuple[dict[str, list[Annotation]], list[Annotation]]:
    """The annotations by image, and those of none. Within one source, a guess yields to an exact
    match, since it may be about a photo that the cohort lacks."""
    claims: dict[str, list[Annotation]] = {}
    unmatched, strays = [], []
    for annotation in annotations:
        try:
            image = _exact_match(annotation, names)
        except UserError as error:
            remarks.add("problem", str(error))
            continue
        if image is None:
            unmatched.append(annotation)
            continue
        claims.setdefault(image, []).append(annotation)
        if annotation.tool is None and (other := _other_photo(annotation.names[-1], image, names)):
            annotation.failure = (
                f"{annotation.where}: is named after {image}, but says that it was drawn on "
                f"{other}. Mend its name or its `imagePath`."
            )
        elif _other_photo(annotation.former_name, image, names):
            annotation.notes.add(OUT_OF_DATE)
    certain = {(image, first.source) for image, (first, *_) in claims.items()}
    for annotation in unmatched:
        guesses = (names.guess(n) for n in (*annotation.names, annotation.former_name) if n)
        image = next(filter(None, guesses), None)
        is_upload = annotation.tool == "Label Studio"  # whose names always need a guess
        if image is None or ((image, annotation.source) in certain and not is_upload):
            strays.append(annotation)
        else:
            annotation.notes.add(RENAMED_NOTE)
            claims.setdefault(image, []).append(annotation)
    return claims, strays


def _exact_match(annotation: Annotation, names: PhotoNames) -> str | None:
    # Ultralytics keeps a tree of `labels` beside one of `images`.
    beside = re.sub(r"(^|/)labels/", r"\1images/", annotation.names[0])
    # Tools often work on a JPEG copy, and state that name.
    matches = (
        names.find(name, annotation.where, any_suffix)
        for any_suffix in (False, True)
        for name in (*annotation.names, beside)
    )
    try:
        return next(filter(None, matches), None)
    except UserError:  # several photos have the name
        within = f"{annotation.folder}/{annotation.names[0]}"
        if annotation.folder and (image := names.find(within, annotation.where, any_suffix=True)):
            return image
        raise


def _other_photo(stated: str, image: str, names: PhotoNames) -> str | None:
    """Return the photo that a file states, if that is not the one that the file is named after."""
    if not stated or plain(PureWindowsPath(stated).stem) == plain(PureWindowsPath(image).stem):
        return None
    with suppress(UserError):
        return other if (other := names.find(stated, "", any_suffix=True)) != image else None
    return None


def find_ignored_exif(
    annotations: Mapping[str, Annotation], images: Mapping[str, Photo]
) -> dict[str, str]:
    """Return a problem for each turned image of a source whose tool is seen to ignore EXIF.

    Such boxes are refused and not turned, because a file can also state the stored size beside
    upright boxes, as Label Studio's COCO export does. Where the files cannot show on which pixels
    the boxes were drawn, they get a note.
    """
    turns = {
        name: turn
        for name, annotation in annotations.items()
        # Drafts go out upright, and Label Studio leaves the turning to the browser.
        if annotation.marks and not annotation.was_draft and annotation.tool != "Label Studio"
        if name in images and (turn := _exif_turn(images[name])) is not None
    }
    sideways = [
        (annotations[name], images[name])
        for name, turn in turns.items()
        if turn in QUARTER_TURNS and images[name].width != images[name].height
    ]
    evidence = {a.source: a.where for a, image in sideways if _fits_only_sideways(a, image)}
    for source in {annotation.source for annotation, _ in sideways}:
        if _are_stretched([(a, image) for a, image in sideways if a.source == source]):
            evidence.setdefault(source, "the boxes' shape")
    proven = {image.photo for a, image in sideways if a.size == (image.width, image.height)}
    problems = {}
    for name in turns.keys() - proven:
        annotation = annotations[name]
        if annotation.source in evidence:
            problems[name] = (
                f"{annotation.where}: EXIF turns or mirrors {name}, and the tool seems to have "
                f"ignored EXIF, since {evidence[annotation.source]} fits a photo only on its side. "
                "If it showed the stored pixels, the boxes fit once the photo's orientation tag is "
                "removed. From Label Studio, export JSON."
            )
        else:
            annotation.notes.add(EXIF_NOTE)
    return problems


def _is_sideways(stated: tuple[float, float], width: int, height: int) -> bool:
    """Tell whether a stated size has the photo's proportions only after a quarter turn."""
    if min(stated) <= 0:
        return False
    ratio = stated[0] / stated[1]
    fits, fits_turned = (
        math.isclose(ratio, r, rel_tol=0.01) for r in (width / height, height / width)
    )
    return width != height and (stated == (height, width) or (fits_turned and not fits))


def _exif_turn(image: Photo) -> Transpose | None:
    path = Path(image.path)
    return OpenedPhoto(read_photo_bytes(path), path).turn


def _fits_only_sideways(annotation: Annotation, image: Photo) -> bool:
    if annotation.size and min(annotation.size) > 0:
        return _is_sideways(annotation.size, image.width, image.height)
    centres = [centre(mark.corners) for mark in annotation.marks]
    x, y = max(x for x, _ in centres), max(y for _, y in centres)
    return (x > image.width or y > image.height) and x <= image.height and y <= image.width


def _are_stretched(drawn: list[tuple[Annotation, Photo]]) -> bool:
    """Lesions are round on average, so relative boxes show the proportions of what was drawn on."""
    # Each is 1 for a square on the upright photo, and -1 for a square on the stored pixels.
    shapes = [
        math.log((y1 - y0) / (x1 - x0)) / math.log(image.width / image.height)
        for annotation, image in drawn
        if annotation.relative
        and max(image.width, image.height) > 1.3 * min(image.width, image.height)
        for x0, y0, x1, y1 in (mark.corners for mark in annotation.marks if area(mark.corners) > 0)
    ]
    return len(shapes) >= FEWEST_BOXES and median(shapes) < -0.5


def _merge_repeated_marks(marks: list[Mark], notes: set[str]) -> list[Mark]:
    for step, note in [
        (_join_groups, "shapes of one class that share a `group_id` count as one lesion"),
        (_without_points_in_boxes, "a point within a box of its class or group is that lesion"),
        (_without_copies, "identical boxes were found, and each repeated box counts once"),
    ]:
        before, marks = len(marks), step(marks)
        if len(marks) < before:
            notes.add(note)
    return marks


def _join_groups(marks: list[Mark]) -> list[Mark]:
    lesions: dict[object, Mark] = {}
    for index, mark in enumerate(marks):
        key = (mark.group, mark.lesion_type) if mark.group and not mark.is_point else index
        first = lesions.get(key, mark)
        lesions[key] = first._replace(corners=bounding_box(first.corners + mark.corners))
    return list(lesions.values())


def _without_points_in_boxes(marks: list[Mark]) -> list[Mark]:
    boxes = [mark for mark in marks if not mark.is_point]

    def is_boxed(point: Mark) -> bool:
        return any(
            contains_point(box.corners, *centre(point.corners))
            for box in boxes
            if box.lesion_type == point.lesion_type or (box.group and box.group == point.group)
        )

    return [mark for mark in marks if not (mark.is_point and is_boxed(mark))]


def _without_copies(marks: list[Mark]) -> list[Mark]:
    """Drop repeats whatever their classes: some tools write a box once for each of its labels."""
    boxes = Boxes.of([(*mark.corners, 1) for mark in marks])
    return [
        mark
        for index, mark in enumerate(marks)
        if not (boxes[index : index + 1].iou(boxes[:index]) > DUPLICATE_IOU).any()
    ]


def to_lesion_boxes(
    annotation: Annotation, width: int, height: int, reading: CohortFiles, remarks: Remarks
) -> Boxes | None:
    """Return the lesions' boxes in the image's pixels, or None if the annotation tells no count."""

    def refuse(problem: str) -> None:
        remarks.refuse(problem, "skip_bad_boxes", reading.skip_bad_boxes)

    stated = annotation.size if annotation.size and min(annotation.size) > 0 else (width, height)
    if stated != (width, height):
        sizes = f"drawn on an image of {stated[0]:g}×{stated[1]:g}, not {width}×{height}"
        if _is_sideways(stated, width, height):
            refuse(f"{annotation.where}: {sizes}: the tool showed the photo on its side.")
            return None
        if not reading.rescale_boxes:
            remarks.add(
                "problem",
                f"{annotation.where}: {sizes}. If that was a resized copy, set the cohort's "
                "`rescale_boxes: true`.",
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
            box = from_centre(*centre(box), side, side)
            annotation.notes.add(POINTS_NOTE)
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
    marks = _merge_repeated_marks(marks, annotation.notes)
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
