"""Reads each rater's box files, whatever their format, onto the photos or onto crops of them."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePosixPath

from acnegrade.boxes import Boxes
from acnegrade.cohorts.annotations.classes import class_notices, misspelt_classes, unknown_classes
from acnegrade.cohorts.annotations.drafts import MODEL_LABELLED, NO_LESIONS, sort_drafts
from acnegrade.cohorts.annotations.json_formats import read_json
from acnegrade.cohorts.annotations.marks import Annotation
from acnegrade.cohorts.annotations.placing import (
    find_ignored_exif,
    match_to_images,
    to_lesion_boxes,
)
from acnegrade.cohorts.annotations.text_formats import (
    YoloClasses,
    read_box_sheet,
    read_yolo,
    read_yolo_classes,
)
from acnegrade.cohorts.annotations.unfinished import find_unfinished
from acnegrade.cohorts.annotations.xml_formats import read_archive, read_xml
from acnegrade.cohorts.discovery import (
    BOX_SUFFIXES,
    CLASS_FILES,
    PHOTO_SUFFIXES,
    find_class_file,
    find_files,
)
from acnegrade.cohorts.layouts import Listing
from acnegrade.cohorts.names import PhotoNames
from acnegrade.cohorts.photos import Photo
from acnegrade.cohorts.scan import Scan, scan
from acnegrade.errors import Remarks, UserError, some
from acnegrade.jobs import LabelsJob
from acnegrade.schema import Rater
from acnegrade.store.cache import Cache

READERS: dict[str, Callable[[Path, str], list[Annotation] | None]] = {
    ".json": read_json,
    ".xml": read_xml,
    ".zip": read_archive,
}
OTHER_JSON = "neither COCO, LabelMe nor Label Studio's full JSON"
UNPACK = "holds no boxes itself. Name the folder of the unpacked export."

UNMENTIONED = "these photos have no label file or entry, and count as"
LISTED_EMPTY = "these photos are listed without boxes, and count as not annotated"


def read_box_file(path: Path, remarks: Remarks) -> list[Annotation]:
    kind = path.suffix.lower()
    if kind in (".yaml", ".yml"):
        raise UserError(f"{path}: {UNPACK}")
    with _errors_named_by(path):
        if kind not in READERS:
            return read_box_sheet(path, remarks)
        annotations = READERS[kind](path, path.stem)
    if annotations is None and kind == ".zip":
        raise UserError(f"{path}: {UNPACK}")
    if annotations is None:
        raise UserError(f"{path}: is {OTHER_JSON}. From VIA and other tools, export COCO.")
    return annotations


def read_box_folder(
    folder: Path, suffix: str | None, photos: Path, remarks: Remarks
) -> list[Annotation]:
    """`suffix` picks among its files. Each is read, or is named with the reason."""
    suffixes = [f".{suffix}"] if suffix else sorted(BOX_SUFFIXES)
    other_suffix = f"only {', '.join(suffixes)} files in a folder are"
    classes = cache(lambda parent: read_yolo_classes(find_class_file(parent, folder)))
    lists: dict[Path, YoloClasses] = {}  # of the folders that hold YOLO boxes
    found: list[Annotation] = []
    unread: dict[str, list[str]] = {}
    for path in find_files(folder, [""]):
        file, kind = path.relative_to(folder).as_posix(), path.suffix.lower()
        if path.name in CLASS_FILES or (kind in PHOTO_SUFFIXES and path.is_relative_to(photos)):
            continue
        if kind not in (*suffixes, ".zip"):
            unread.setdefault(other_suffix, []).append(file)
            continue
        name = file.removesuffix(path.suffix)
        try:
            with _errors_named_by(path):
                if kind in READERS:
                    annotations = READERS[kind](path, name)
                else:
                    annotations = [read_yolo(path, name, classes(path.parent))]
                    if annotations[0].marks:
                        lists[path.parent] = classes(path.parent)
        except UserError as error:
            if kind in (".json", ".zip"):  # it may be about any photo
                remarks.add("problem", str(error))
                continue
            annotations = [Annotation([name], str(path), failure=str(error))]
        if annotations is None:
            reason = other_suffix if kind == ".zip" else f"they are {OTHER_JSON}"
            unread.setdefault(reason, []).append(file)
        for annotation in annotations or []:
            annotation.folder = annotation.folder or PurePosixPath(file).parent.name
            found.append(annotation)
    remarks.add("problem", *_unnamed_classes(lists))
    for reason, files in unread.items():
        remarks.add("notice", f"{folder}: not read as boxes, since {reason}: {some(files)}.")
    return found


def _unnamed_classes(lists: dict[Path, YoloClasses]) -> Iterator[str]:
    """Yield a problem for each folder whose class numbers could mean what another folder's do."""
    named = next((classes.path for classes in lists.values() if len(classes.names) > 1), None)
    for folder, classes in lists.items():
        if named and not classes.names:
            yield (
                f"{folder}: nothing names its classes, whereas {named} names those of another "
                "folder. Give it a list of its own."
            )


@contextmanager
def _errors_named_by(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(f"{path}: {error}.") from error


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
            remarks.add("problem", str(error))
    entries = {name: boxes.entries for name, boxes in raters.items()}
    for name, photo, cause in list(find_unfinished(entries, used, job)):
        where = raters[name].leave_out(photo).where
        remarks.add("left_out", f"{where}: {photo} {cause}, so it counts as not annotated.")
    for name, boxes in raters.items():
        remarks.add(
            "notice",
            *(f"{_source_names(job.raters[name])}: {text}" for text in _notices(boxes, photos)),
        )
    written = {kind for boxes in raters.values() for kind in boxes.written_types}
    remarks.add("problem", *misspelt_classes(written, job))
    remarks.add("notice", *class_notices(written, job))
    return raters


def _source_names(rater: Rater) -> str:
    return ", ".join(map(str, rater.boxes or ()))


def _read_rater(
    rater: Rater,
    crops: Scan | None,
    job: LabelsJob,
    photos: Scan,
    used: Container[str],
    remarks: Remarks,
) -> RaterBoxes:
    images, where, told = (crops or photos).names, _source_names(rater), len(remarks.problems)
    expected = images if crops else [photo for photo in images if photo in used]
    listed = (photo for photo in photos.photos.values() if photo.photo in used)
    returned = sort_drafts(_read_sources(rater, job, remarks), listed, job, remarks)
    found = match_to_images(returned.kept, where, PhotoNames(images), remarks)
    if len(remarks.problems) == told:  # a faulty file is not a missing one
        found |= _unmentioned(found, expected, returned.has_drafts, where, job, remarks)
    for image in [image for image, annotation in found.items() if annotation.by_model]:
        returned.passed_over[image] = MODEL_LABELLED
        del found[image]
    boxes = _place_on_photos(found, crops, job, photos, used, remarks)
    remarks.add("problem", *_unknown_classes(boxes.entries.values(), job))
    returned.settle(boxes.by_photo)
    boxes.model_labelled = returned.passed_over_for(MODEL_LABELLED)
    remarks.add("notice", *(f"{where}: {text}" for text in returned.notices))
    return boxes


def _read_sources(rater: Rater, job: LabelsJob, remarks: Remarks) -> Iterator[Annotation]:
    for source in rater.boxes or ():
        if source.is_dir():
            annotations = read_box_folder(
                source, job.box_suffix, rater.crops or job.folder, remarks
            )
        else:
            annotations = read_box_file(source, remarks)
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
        remarks.add(
            "notice",
            f"{source}: {UNMENTIONED} not annotated: {some(missing)}. If they have no lesions, as "
            "Ultralytics would assume, set the cohort's `no_boxes_means: no_lesions`.",
        )
    return {}


def _place_on_photos(
    annotations: dict[str, Annotation],
    crops: Scan | None,
    job: LabelsJob,
    photos: Scan,
    used: Container[str],
    remarks: Remarks,
) -> RaterBoxes:
    images, names, result = crops or photos, PhotoNames(photos.names), RaterBoxes()
    misplaced = find_ignored_exif(annotations, images.photos)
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
            boxes = to_lesion_boxes(annotation, drawn_on.width, drawn_on.height, job, remarks)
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
