"""A rater's file or folder becomes annotations. The format is recognised."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath

from acnegrade.cohorts.annotations.box_sheet import read_box_sheet
from acnegrade.cohorts.annotations.json_formats import read_json
from acnegrade.cohorts.annotations.marks import Annotation
from acnegrade.cohorts.annotations.xml_formats import read_archive, read_xml
from acnegrade.cohorts.annotations.yolo import Classes, read_classes, read_yolo
from acnegrade.cohorts.listing import Remarks
from acnegrade.errors import UserError, some
from acnegrade.files import BOX_SUFFIXES, CLASS_FILES, PHOTO_SUFFIXES, class_file, find_files

READERS: dict[str, Callable[[Path, str], list[Annotation] | None]] = {
    ".json": read_json,
    ".xml": read_xml,
    ".zip": read_archive,
}
OTHER_JSON = "neither COCO, LabelMe nor Label Studio's full JSON"
UNPACK = "holds no boxes itself. Name the folder of the unpacked export."


def read_file(path: Path, remarks: Remarks) -> list[Annotation]:
    kind = path.suffix.lower()
    if kind in (".yaml", ".yml"):
        raise UserError(f"{path}: {UNPACK}")
    with _naming(path):
        if kind not in READERS:
            return read_box_sheet(path, remarks)
        annotations = READERS[kind](path, path.stem)
    if annotations is None and kind == ".zip":
        raise UserError(f"{path}: {UNPACK}")
    if annotations is None:
        raise UserError(f"{path}: is {OTHER_JSON}. From VIA and other tools, export COCO.")
    return annotations


def read_folder(
    folder: Path, suffix: str | None, photos: Path, remarks: Remarks
) -> list[Annotation]:
    """`suffix` picks among its files. Each is read, or is named with the reason."""
    suffixes = [f".{suffix}"] if suffix else sorted(BOX_SUFFIXES)
    other_suffix = f"only {', '.join(suffixes)} files in a folder are"
    classes = cache(lambda parent: read_classes(class_file(parent, folder)))
    lists: dict[Path, Classes] = {}  # of the folders that hold YOLO boxes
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
            with _naming(path):
                if kind in READERS:
                    annotations = READERS[kind](path, name)
                else:
                    annotations = [read_yolo(path, name, classes(path.parent))]
                    if annotations[0].marks:
                        lists[path.parent] = classes(path.parent)
        except UserError as error:
            if kind in (".json", ".zip"):  # it may be about any photo
                remarks.problems.append(str(error))
                continue
            annotations = [Annotation([name], str(path), failure=str(error))]
        if annotations is None:
            reason = other_suffix if kind == ".zip" else f"they are {OTHER_JSON}"
            unread.setdefault(reason, []).append(file)
        for annotation in annotations or []:
            annotation.folder = annotation.folder or PurePosixPath(file).parent.name
            found.append(annotation)
    remarks.problems += _unnamed_classes(lists)
    for reason, files in unread.items():
        remarks.notices.append(f"{folder}: not read as boxes, since {reason}: {some(files)}.")
    return found


def _unnamed_classes(lists: dict[Path, Classes]) -> Iterator[str]:
    """Yield a problem for each folder whose class numbers could mean what another folder's do."""
    named = next((classes.path for classes in lists.values() if len(classes.names) > 1), None)
    for folder, classes in lists.items():
        if named and not classes.names:
            yield (
                f"{folder}: nothing names its classes, whereas {named} names those of another "
                "folder. Give it a list of its own."
            )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(f"{path}: {error}.") from error
