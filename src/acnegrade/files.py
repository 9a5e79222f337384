"""Finding files, telling whether they changed, and writing them whole or not at all."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from acnegrade.errors import UserError, some

# MERGED files: Finding files and telling whether they changed.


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
SYSTEM_FILES = ("desktop.ini", "thumbs.db")  # hidden on Windows, though not by their names
BOX_SUFFIXES = frozenset({".json", ".txt", ".xml"})
CLASS_FILES = (
    *("classes.txt", "obj.names", "classes.names", "_darknet.labels"),
    *("data.yaml", "dataset.yaml", "data.yml", "dataset.yml"),
)
PICTURE_MARK = "Drawn by acnegrade"  # a comment at the start of each picture that we draw
DRAFT_PICTURE = re.compile(r"draft\d+-[0-9a-f]{12}-[0-9a-f]{8}")  # these carry no comment
REVIEW_PICTURE = re.compile(r"\d+-\d\.jpg")
REVIEW_PAGE = rb"(?s)<!doctype html>.*<title>Review of grades by "


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files below a folder that have one of these suffixes, sorted. Hidden ones are skipped,
    and so are the pictures that acnegrade made."""
    return without_our_pictures(map(Path, find_names(folder, suffixes)))


def without_our_pictures(files: Iterable[Path]) -> list[Path]:
    in_review, in_our_folder = cache(review_pictures), cache(_holds_our_pictures)

    def is_ours(file: Path) -> bool:
        return file.suffix.lower() in PHOTO_SUFFIXES and bool(
            DRAFT_PICTURE.search(file.name)
            or (REVIEW_PICTURE.fullmatch(file.name) and file.name in in_review(file.parent))
            or in_our_folder(file.parent)
            or starts_with(file, rb"(?s).{,100}" + PICTURE_MARK.encode(), most=256)
        )

    return [file for file in files if not is_ours(file)]


def review_pictures(folder: Path) -> set[str]:
    """The names of those that a review page shows, or that version 0.1.0 left when it was killed.
    That version put no comment in its pictures."""
    if starts_with(page := folder / "index.html", REVIEW_PAGE):
        return set(re.findall(r'="(\d+-\d\.jpg)"', page.read_text("utf-8", "replace")))
    names = (path.name for path in folder.glob("*.jpg") if REVIEW_PICTURE.fullmatch(path.name))
    return set(names) if (folder / ".acnegrade-review").exists() else set()


def _holds_our_pictures(folder: Path) -> bool:
    """A registration's pictures of its fits, or the tiles of a detector that is being trained."""
    place = folder.resolve()
    return any(
        (above.name == "pictures" and (above.parent / "fits.json").exists())
        or above.match(f"v*/detector/{'[0-9a-f]' * 24}/unfinished")
        for above in (place, *place.parents)
    )


def starts_with(path: Path, pattern: bytes, most: int = 2**16) -> bool:
    """Whether there is a file whose first bytes match a regular expression."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return bool(re.match(pattern, file.read(most)))
    return False


def has_format(path: Path, *kinds: str) -> bool:
    """Whether there is a record of one of these kinds, in any version."""
    try:
        return json.loads(path.read_bytes())["format"] in kinds
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False


def find_names(folder: Path, suffixes: Collection[str]) -> list[str]:
    """As text, and with no file opened, which for 100,000 files is seconds faster."""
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


def passed_over(paths: Iterable[Path], out: Path | None = None) -> dict[Path, str]:
    """The files below some folders that are neither photos nor outputs, each with the reason."""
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
    """A sentence for each reason."""
    names: dict[str, list[str]] = {}
    for file, reason in reasons.items():
        names.setdefault(reason, []).append(str(file).encode(errors="replace").decode())
    return [f"Passed over {some(files, most=20)} ({reason})." for reason, files in names.items()]


def no_photos(folder: Path) -> UserError:
    problem = f"{folder}: holds no photos ({', '.join(sorted(PHOTO_SUFFIXES))})."
    return UserError(" ".join([problem, *passed_over_notices(passed_over([folder]))]))


def class_file(folder: Path, top: Path) -> Path | None:
    """The class names of YOLO labels: in their folder, or above it up to `top`, or two above it."""
    levels = max(2, len(folder.relative_to(top).parts))
    places = (folder, *folder.absolute().parents[:levels])
    return next((p / name for p in places for name in CLASS_FILES if (p / name).is_file()), None)


def read_bytes(path: Path, max_megabytes: int) -> bytes:
    try:
        if path.stat().st_size > max_megabytes * 1e6:
            raise UserError(f"{path}: is larger than the limit of {max_megabytes} MB.")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}).") from error


def digest(value: object) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def seed_from(*parts: object) -> int:
    """A 64-bit seed that depends on these JSON values and nothing else."""
    return int(digest(parts)[:16], 16)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path | str) -> tuple[int, int, int]:
    """What changes when a file is edited or replaced, even by a copy that keeps size and date."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}).") from error
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def fingerprint(paths: Iterable[Path | str]) -> str:
    """A digest of files' names and stamps, made without reading them."""
    return digest([(str(path), stamp(path)) for path in paths if os.path.isfile(path)])  # noqa: PTH113


# MERGED places: Where the workflow's own files lie: in the installed package, or in a checkout.

_PACKAGE = Path(__file__).parent

PIPELINE = _PACKAGE / "pipeline" if (_PACKAGE / "pipeline").is_dir() else _PACKAGE.parents[1]
PROJECT_FILE = "study.yaml"  # a project's settings


# MERGED store.atomic: Write, then rename: a file or folder appears whole or not at all.


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a place to write a file or folder, which becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".partial-{path.name}")
    remove(draft)  # left by a job that was killed
    try:
        yield draft
        if path.is_dir():
            shutil.rmtree(path)
        draft.replace(path)
    except OSError as error:
        if error.strerror and error.filename in (None, str(draft)):  # a failed write names no file
            error.filename = str(path)
        raise
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
