"""Finding a user's photos and box files by their names, and saying which files were passed over."""

import os
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path

from acnegrade.errors import UserError, some
from acnegrade.files import DRAFT_PICTURE, SYSTEM_FILES, starts_with
from acnegrade.store.migrations import REVIEW_PICTURE, unmarked_review_pictures


def _suffixes(words: str) -> frozenset[str]:
    return frozenset(f".{word}" for word in words.split())


PHOTO_SUFFIXES = _suffixes("avif bmp dcm dicom heic heif hif jfif jpe jpeg jpg png tif tiff webp")
RAW_SUFFIXES = _suffixes(
    "3fr arw cr2 cr3 crw dng erf iiq mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw x3f"
)
RAW = "a camera raw file; export it as JPEG or TIFF"
WHY_NOT_READ = {
    **dict.fromkeys(RAW_SUFFIXES, RAW),
    **dict.fromkeys(
        _suffixes("exr gif j2k jp2 jxl jxr mpo pdf pgm ppm psd svg tga xcf"),
        "a kind of picture that is not read; export it as JPEG, PNG or TIFF",
    ),
    **dict.fromkeys(_suffixes("3gp avi m4v mkv mov mp4 webm"), "a video; export a still from it"),
    **dict.fromkeys(_suffixes("7z gz rar tar tgz zip"), "an archive; unpack it"),
}
PICTURE_SUFFIXES = PHOTO_SUFFIXES.union(WHY_NOT_READ)  # of files that are photos, or may hold some
BOX_SUFFIXES = frozenset({".json", ".txt", ".xml"})
CLASS_FILES = (
    *("classes.txt", "obj.names", "classes.names", "_darknet.labels"),
    *("data.yaml", "dataset.yaml", "data.yml", "dataset.yml"),
)
PICTURE_MARK = (
    "Drawn by acnegrade"  # a comment at the start of each picture that we draw, but drafts
)


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """List the files below a folder that have one of these suffixes, sorted. Hidden ones are
    skipped, and so are the pictures that acnegrade made."""
    return without_our_pictures(map(Path, find_names(folder, suffixes)))


def find_names(folder: Path, suffixes: Collection[str]) -> list[str]:
    """List such files as text, and with none opened, which for 100,000 files is seconds faster."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder.")

    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename}: cannot be listed ({error.strerror}).")

    found: list[str] = []
    endings = tuple(suffixes)
    visited: set[Path] = set()
    for parent, subfolders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        if here.resolve() in visited:  # links can lead in a circle
            subfolders.clear()
            continue
        visited.add(here.resolve())
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        found += [
            f"{here}{os.sep}{n}" for n in names if n[0] != "." and n.lower().endswith(endings)
        ]
    return sorted(found, key=lambda path: path.split(os.sep))  # noqa: PTH206


def without_our_pictures(files: Iterable[Path]) -> list[Path]:
    in_review, in_our_folder = cache(unmarked_review_pictures), cache(_holds_our_pictures)

    def is_ours(file: Path) -> bool:
        return file.suffix.lower() in PHOTO_SUFFIXES and bool(
            DRAFT_PICTURE.search(file.name)
            or (REVIEW_PICTURE.fullmatch(file.name) and file.name in in_review(file.parent))
            or in_our_folder(file.parent)
            or starts_with(file, rb"(?s).{,100}" + PICTURE_MARK.encode(), most=256)
        )

    return [file for file in files if not is_ours(file)]


def _holds_our_pictures(folder: Path) -> bool:
    """Tell a folder of a registration's pictures, or of the tiles of a detector in training."""
    place = folder.resolve()
    return any(
        (above.name == "pictures" and (above.parent / "fits.json").exists())
        or above.match(f"v*/detector/{'[0-9a-f]' * 24}/unfinished")
        for above in (place, *place.parents)
    )


def passed_over(paths: Iterable[Path], out: Path | None = None) -> dict[Path, str]:
    """Find the files below some folders that are neither photos nor outputs, and say why."""
    unknown = "not a photo by its name; if it is one, give it a suffix such as .jpg or .dcm"
    return {
        file: WHY_NOT_READ.get(file.suffix.lower(), unknown)
        for path in paths
        if path.is_dir()
        for file in find_files(path, [""])
        if file.suffix.lower() not in PHOTO_SUFFIXES
        and file.name.lower() not in SYSTEM_FILES
        and not (out and _is_below(file, out) and not _is_below(path, out))
    }


def _is_below(path: Path, folder: Path) -> bool:
    return folder.resolve() in path.resolve().parents


def passed_over_notices(reasons: Mapping[Path, str]) -> list[str]:
    """Return a sentence for each reason."""
    names: dict[str, list[str]] = {}
    for file, reason in reasons.items():
        names.setdefault(reason, []).append(str(file).encode(errors="replace").decode())
    return [f"Passed over {some(files, most=20)} ({reason})." for reason, files in names.items()]


def no_photos_error(folder: Path) -> UserError:
    problem = f"{folder}: holds no photos ({', '.join(sorted(PHOTO_SUFFIXES))})."
    return UserError(" ".join([problem, *passed_over_notices(passed_over([folder]))]))


def find_class_file(folder: Path, top: Path) -> Path | None:
    """Find the class names of YOLO labels: in their folder, above it up to `top`, or two above."""
    levels = max(2, len(folder.relative_to(top).parts))
    places = (folder, *folder.absolute().parents[:levels])
    return next((p / name for p in places for name in CLASS_FILES if (p / name).is_file()), None)
