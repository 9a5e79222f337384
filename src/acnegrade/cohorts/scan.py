"""The scan: a folder becomes the photos table."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from acnegrade.cohorts.discovery import PHOTO_SUFFIXES, find_files, no_photos_error
from acnegrade.cohorts.photo_formats import read_photo_bytes
from acnegrade.cohorts.photos import OpenedPhoto, Photo, read_photos
from acnegrade.cohorts.withdrawn import refuse_photo
from acnegrade.errors import UserError
from acnegrade.files import digest, stat_signature
from acnegrade.jobs import Withdrawn
from acnegrade.runtime import Runtime
from acnegrade.store.cache import Cache, RecordSegments, cached
from acnegrade.store.records import Record
from acnegrade.store.tables import read_facts, write_table

FACTS = ("sha256", "width", "height", "size", "camera", "problem")


@dataclass(frozen=True)
class Scan:
    photos: dict[str, Photo]
    unreadable: dict[str, str]  # each with a message. It matters only if the photo is listed.

    @property
    def names(self) -> list[str]:
        return sorted([*self.photos, *self.unreadable])

    def write(self, table: Path) -> None:
        write_table(table, "photos", map(asdict, self.photos.values()), unreadable=self.unreadable)

    @classmethod
    def read(cls, table: Path) -> "Scan":
        photos = {photo.photo: photo for photo in read_photos(table)}
        return cls(photos, read_facts(table, "photos")["unreadable"])


def scan_photos(folder: Path, withdrawn: Withdrawn | None, runtime: Runtime, out: Path) -> None:
    scan(folder, runtime.cache, withdrawn).write(out)


def scan(folder: Path, cache: Cache, withdrawn: Withdrawn | None = None) -> Scan:
    paths = {
        path.relative_to(folder).as_posix(): path for path in find_files(folder, PHOTO_SUFFIXES)
    }
    if not paths:
        raise no_photos_error(folder)
    result = Scan({}, {})
    for photo, path in list(paths.items()):
        printable = photo.encode(errors="replace").decode()
        if printable != photo or not path.exists():
            cause = "a link to nothing" if printable == photo else "its name is not UTF-8"
            result.unreadable[printable] = f"{folder / printable}: {cause}."
            del paths[photo]
    # A file is read again only when it may have changed. Renaming its folder changes none of this.
    keys = [
        digest([photo, path.stat().st_ino, stat_signature(path)]) for photo, path in paths.items()
    ]
    items = list(zip(keys, paths.values(), strict=True))

    def allowed(path: Path, facts: Record) -> Record:
        refuse_photo(withdrawn, facts["sha256"], path)
        return facts

    def inspect(new: list[Path]) -> Iterator[Record]:
        return (allowed(path, _inspect(path)) for path in new)

    found = cached(cache, "scan", None, RecordSegments(), items, inspect)
    for (photo, path), facts in zip(paths.items(), found, strict=True):
        if problem := allowed(path, facts).pop("problem"):
            result.unreadable[photo] = f"{path}{problem}"
        else:
            result.photos[photo] = Photo(photo, str(path.absolute()), **facts)
    return result


def _inspect(path: Path) -> Record:
    """Decode a photo in full, so that a bad one is named now and not hours into a run."""
    try:
        data = read_photo_bytes(path)
        opened = OpenedPhoto(data, path)
        width, height = opened.decode().size
    except UserError as error:
        return {**dict.fromkeys(FACTS), "problem": str(error).removeprefix(str(path))}
    sha256 = hashlib.sha256(data).hexdigest()
    values = sha256, width, height, len(data), opened.camera, None
    return dict(zip(FACTS, values, strict=True))
