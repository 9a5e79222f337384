"""Every rater's boxes, on the photos or on the crops that they were drawn on."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from acnegrade.boxes import Boxes
from acnegrade.cohorts.annotations.drafts import MODEL_LABELLED, sort_drafts
from acnegrade.cohorts.annotations.marks import Annotation
from acnegrade.cohorts.annotations.matching import by_image
from acnegrade.cohorts.annotations.placing import counted_as, placed
from acnegrade.cohorts.annotations.sources import read_file, read_folder
from acnegrade.cohorts.listing import Remarks
from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.photos import Photo
from acnegrade.cohorts.scan import Scan, scan
from acnegrade.config.jobs import LabelsJob
from acnegrade.errors import UserError, some
from acnegrade.sheets.text import encoding_hint, spelled

UNMENTIONED = "these photos have no label file or entry, and count as"
LISTED_EMPTY = "these photos are listed without boxes, and count as not annotated"


@dataclass
class RaterBoxes:
    by_photo: dict[str, Boxes] = field(default_factory=dict)
    crops: dict[str, Photo] = field(default_factory=dict)  # by photo; its boxes are in its pixels
    written_types: set[str] = field(default_factory=set)
    notes: dict[str, set[str]] = field(default_factory=dict)  # by photo: what was assumed
    in_pixels: bool = False  # some numbers were taken as pixels, and could have another unit
    model_labelled: list[str] = field(default_factory=list)  # photos with an uncorrected draft


def read_raters(
    job: LabelsJob, photos: Scan, used: Container[str], cache: Path, remarks: Remarks
) -> dict[str, RaterBoxes]:
    raters = {}
    for name, rater in job.raters.items():
        if rater.boxes is None:
            continue
        where = ", ".join(map(str, rater.boxes))
        try:
            crops = scan(rater.crops, cache) if rater.crops else None
            images, told = (crops or photos).names, len(remarks.problems)
            expected = images if crops else [photo for photo in images if photo in used]
            read = _read(rater.boxes, rater.crops or job.folder, job, remarks)
            listed = (photo for photo in photos.photos.values() if photo.photo in used)
            returned = sort_drafts(read, listed, job, remarks)
            found = by_image(returned.kept, where, PhotoNames(images), remarks)
            if len(remarks.problems) == told:  # a faulty file is not a missing one
                found |= _unmentioned(found, expected, returned.has_drafts, where, job, remarks)
            boxes = raters[name] = _on_photos(found, crops, job, photos, used, remarks)
            returned.settle(boxes.by_photo)
            boxes.model_labelled = returned.those(MODEL_LABELLED)
            notices = (*returned.notices, *_notices(boxes, photos))
            remarks.notices += (f"{where}: {text}" for text in notices)
        except UserError as error:
            remarks.problems.append(str(error))
    _check_types(job, {kind for boxes in raters.values() for kind in boxes.written_types}, remarks)
    return raters


def _read(
    sources: tuple[Path, ...], images: Path, job: LabelsJob, remarks: Remarks
) -> Iterator[Annotation]:
    for source in sources:
        if source.is_dir():
            yield from read_folder(source, job.box_suffix, images, remarks)
        else:
            yield from read_file(source, remarks)


def _unmentioned(
    found: dict[str, Annotation],
    expected: list[str],
    has_drafts: bool,
    source: str,
    job: LabelsJob,
    remarks: Remarks,
) -> dict[str, Annotation]:
    """An empty annotation for each image that has none, if the cohort says that this is meant."""
    if has_drafts and job.no_boxes_means == "no_lesions":
        raise UserError(
            f"{source}: holds drafts, whose unfinished photos would count as having no lesions. "
            "Take out the cohort's `no_boxes_means`, and give each clear photo an empty entry."
        )
    if has_drafts:  # only some photos were meant to be boxed
        return {}
    if not found:
        raise UserError(
            f"{source}: holds no boxes for any image. Expected a folder of VOC, YOLO or LabelMe "
            "files; a COCO, CVAT or Label Studio file with finished tasks; or a table."
        )
    missing = [image for image in expected if image not in found]
    if job.no_boxes_means == "no_lesions":
        notes = {f"{UNMENTIONED} having no lesions"}
        return {image: Annotation([image], source, notes=notes) for image in missing}
    if missing:
        remarks.notices.append(
            f"{source}: {UNMENTIONED} not annotated: {some(missing)}. If they have no lesions, as "
            "Ultralytics would assume, set the cohort's `no_boxes_means: no_lesions`."
        )
    return {}


def _on_photos(
    annotations: dict[str, Annotation],
    crops: Scan | None,
    job: LabelsJob,
    photos: Scan,
    used: Container[str],
    remarks: Remarks,
) -> RaterBoxes:
    images, names, result = crops or photos, PhotoNames(photos.names), RaterBoxes()
    for image, annotation in annotations.items():
        photo = names.find(image, annotation.where, any_suffix=True)
        if photo is None:
            problem = f"{annotation.where}: the crop {image} is named after no photo."
        elif photo not in used:
            continue
        elif photo in result.by_photo:
            problem = f"{annotation.where}: {photo} already has a crop by this rater."
        elif image in images.unreadable:
            problem = images.unreadable[image]
        elif (
            job.no_boxes_means == "not_annotated"
            and annotation.is_empty
            and not annotation.was_draft
        ):
            result.notes[photo] = {LISTED_EMPTY}
            continue
        else:
            drawn_on = images.photos[image]
            types = {mark.lesion_type for mark in annotation.marks}
            if annotation.was_draft:  # it offered the cohort's types, so none is misspelt
                types = types - {""} | set(job.lesion_types or ())
            result.written_types |= types
            boxes = placed(annotation, drawn_on.width, drawn_on.height, job, remarks)
            result.notes[photo] = annotation.notes
            result.in_pixels |= bool(annotation.marks) and not (
                annotation.relative or annotation.converted
            )
            if boxes is not None:
                result.by_photo[photo] = boxes
                result.crops |= {photo: drawn_on} if crops else {}
            continue
        remarks.refuse(problem, "skip_bad_boxes", job.skip_bad_boxes)
    return result


def _notices(rater: RaterBoxes, photos: Scan) -> Iterator[str]:
    for note in sorted({note for notes in rater.notes.values() for note in notes}):
        yield f"{note}: {some([photo for photo, notes in rater.notes.items() if note in notes])}."
    drawn = [
        (boxes, rater.crops.get(photo, photos.photos[photo]))
        for photo, boxes in rater.by_photo.items()
        if len(boxes)
    ]
    if rater.in_pixels and drawn and all(_could_be_percentages(*each) for each in drawn):
        yield (
            "every box is a few pixels wide and within 100 pixels of the top left corner. If the "
            "numbers are percentages, give them as a table of x, y, width, height, original_width "
            "and original_height."
        )


def _could_be_percentages(boxes: Boxes, image: Photo) -> bool:
    is_large = max(image.width, image.height) > 200
    return is_large and boxes.centres.max() <= 100 and (boxes.typical_side or 0) < 10


def _check_types(job: LabelsJob, written: set[str], remarks: Remarks) -> None:
    """A misspelt class would change every count, and nothing else would tell."""
    if not written:
        return
    present = {spelled(name) for name in written}
    renamed = {spelled(new) for new in job.rename_types.values() if new}
    there = f"The types there are {some(sorted(written), most=20)}."
    for setting, names, known in [
        ("lesion_types", job.lesion_types or (), present | renamed),
        ("rename_types", job.rename_types, present),
    ]:
        if unknown := [name for name in names if spelled(name) not in known]:
            remarks.problems.append(
                f"No box has the type {some(unknown)}, which `{setting}` lists. {there}"
                + encoding_hint(*unknown)
            )
    if not (job.lesion_types or job.rename_types or job.count_types) and len(present) > 1:
        remarks.notices.append(f"Boxes of every type count as lesions. {there}")
    dropped = [name or "(no type)" for name in sorted(written) if counted_as(name, job) is None]
    if job.lesion_types and dropped:
        remarks.notices.append(f"Boxes of these types do not count: {some(dropped, most=20)}.")
