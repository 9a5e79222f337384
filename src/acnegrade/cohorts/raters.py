"""Every rater's boxes, on the photos or on the crops that they were drawn on."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from acnegrade.boxes import Boxes
from acnegrade.cohorts.annotations.classes import class_notices, misspelt_classes, unknown_classes
from acnegrade.cohorts.annotations.draft_names import NO_LESIONS
from acnegrade.cohorts.annotations.drafts import MODEL_LABELLED, sort_drafts
from acnegrade.cohorts.annotations.marks import Annotation
from acnegrade.cohorts.annotations.matching import by_image
from acnegrade.cohorts.annotations.orientation import drawn_on_stored_pixels
from acnegrade.cohorts.annotations.placing import placed
from acnegrade.cohorts.annotations.sources import read_file, read_folder
from acnegrade.cohorts.contradictions import unfinished
from acnegrade.cohorts.listing import Listing, Remarks
from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.photos import Photo
from acnegrade.cohorts.scan import Scan, scan
from acnegrade.config.jobs import LabelsJob
from acnegrade.config.schema import Rater
from acnegrade.errors import UserError, some
from acnegrade.store.cache import Cache

UNMENTIONED = "these photos have no label file or entry, and count as"
LISTED_EMPTY = "these photos are listed without boxes, and count as not annotated"


@dataclass
class RaterBoxes:
    by_photo: dict[str, Boxes] = field(default_factory=dict)
    entries: dict[str, Annotation] = field(default_factory=dict)  # by photo: the boxes as written
    crops: dict[str, Photo] = field(default_factory=dict)  # by photo; its boxes are in its pixels
    written_types: set[str] = field(default_factory=set)
    notes: dict[str, set[str]] = field(default_factory=dict)  # by photo: what was assumed
    in_pixels: bool = False  # some numbers were taken as pixels, and could have another unit
    model_labelled: list[str] = field(default_factory=list)  # photos with an unchecked draft

    def leave_out(self, photo: str) -> Annotation:
        del self.by_photo[photo], self.notes[photo]
        self.crops.pop(photo, None)
        return self.entries.pop(photo)


def read_raters(
    job: LabelsJob, photos: Scan, used: Mapping[str, Listing], cache: Cache, remarks: Remarks
) -> dict[str, RaterBoxes]:
    raters = {}
    for name, rater in job.raters.items():
        try:
            if rater.boxes is not None:
                crops = scan(rater.crops, cache) if rater.crops else None
                raters[name] = _read_rater(rater, crops, job, photos, used, remarks)
        except UserError as error:
            remarks.problems.append(str(error))
    entries = {name: boxes.entries for name, boxes in raters.items()}
    for name, photo, cause in list(unfinished(entries, used, job)):
        where = raters[name].leave_out(photo).where
        remarks.left_out.append(f"{where}: {photo} {cause}, so it counts as not annotated.")
    for name, boxes in raters.items():
        remarks.notices += (
            f"{_where(job.raters[name])}: {text}" for text in _notices(boxes, photos)
        )
    written = {kind for boxes in raters.values() for kind in boxes.written_types}
    remarks.problems += misspelt_classes(written, job)
    remarks.notices += class_notices(written, job)
    return raters


def _where(rater: Rater) -> str:
    return ", ".join(map(str, rater.boxes or ()))


def _read_rater(
    rater: Rater,
    crops: Scan | None,
    job: LabelsJob,
    photos: Scan,
    used: Container[str],
    remarks: Remarks,
) -> RaterBoxes:
    images, where, told = (crops or photos).names, _where(rater), len(remarks.problems)
    expected = images if crops else [photo for photo in images if photo in used]
    listed = (photo for photo in photos.photos.values() if photo.photo in used)
    returned = sort_drafts(_read(rater, job, remarks), listed, job, remarks)
    found = by_image(returned.kept, where, PhotoNames(images), remarks)
    if len(remarks.problems) == told:  # a faulty file is not a missing one
        found |= _unmentioned(found, expected, returned.has_drafts, where, job, remarks)
    for image in [image for image, annotation in found.items() if annotation.by_model]:
        returned.passed_over[image] = MODEL_LABELLED
        del found[image]
    boxes = _on_photos(found, crops, job, photos, used, remarks)
    remarks.problems += _unknown_classes(boxes.entries.values(), job)
    returned.settle(boxes.by_photo)
    boxes.model_labelled = returned.those(MODEL_LABELLED)
    remarks.notices += (f"{where}: {text}" for text in returned.notices)
    return boxes


def _read(rater: Rater, job: LabelsJob, remarks: Remarks) -> Iterator[Annotation]:
    for source in rater.boxes or ():
        if source.is_dir():
            annotations = read_folder(source, job.box_suffix, rater.crops or job.folder, remarks)
        else:
            annotations = read_file(source, remarks)
        yield from (replace(annotation, source=str(source)) for annotation in annotations)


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
    misplaced = drawn_on_stored_pixels(annotations, images.photos)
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
        elif image in misplaced:
            problem = misplaced[image]
        elif (
            job.no_boxes_means == "not_annotated"
            and annotation.is_empty
            and not (annotation.was_draft or NO_LESIONS in annotation.tags)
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
                result.by_photo[photo], result.entries[photo] = boxes, annotation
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
    if rater.in_pixels and drawn and all(_could_be_percentages(*pair) for pair in drawn):
        yield (
            "every box is a few pixels wide and within 100 pixels of the top left corner. If the "
            "numbers are percentages, give them as a table of x, y, width, height, original_width "
            "and original_height."
        )


def _could_be_percentages(boxes: Boxes, image: Photo) -> bool:
    is_large = max(image.width, image.height) > 200
    return is_large and boxes.centres.max() <= 100 and (boxes.typical_side or 0) < 10


def _unknown_classes(entries: Iterable[Annotation], job: LabelsJob) -> Iterator[str]:
    by_source: dict[str, set[str]] = {}
    for entry in entries:
        by_source.setdefault(entry.source, set()).update(mark.lesion_type for mark in entry.marks)
    for source, written in by_source.items():
        if unknown := unknown_classes(written, job):
            yield (
                f"{source}: beside acne lesions, it has classes that may be lesions or not: "
                f"{some(unknown, most=20)}. List all that count in the cohort's `lesion_types`. "
                f"The classes there are {some(sorted(written - {''}), most=20)}."
            )
