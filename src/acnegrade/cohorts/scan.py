"""The scan: a folder becomes the photos table."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from acnegrade.cohorts.photos import decode, read_bytes
from acnegrade.errors import UserError, raise_all
from acnegrade.files import PHOTO_SUFFIXES, digest, find_files, stamp
from acnegrade.store.cache import Shelf
from acnegrade.store.records import Record
from acnegrade.store.segments import RecordSegments
from acnegrade.store.tables import write_table


def scan(folder: Path, cache: Path, out: Path) -> None:
    paths = {
        path.relative_to(folder).as_posix(): path for path in find_files(folder, PHOTO_SUFFIXES)
    }
    if not paths:
        raise UserError(f"{folder}: holds no photos ({', '.join(sorted(PHOTO_SUFFIXES))}).")
    # A file is read again only when it may have changed. Renaming its folder changes none of this.
    keys = [digest([photo, path.stat().st_ino, stamp(path)]) for photo, path in paths.items()]
    shelf = Shelf(cache, "scan", None, RecordSegments())
    shelf.fill(dict(zip(keys, paths.values(), strict=True)), _inspect)
    rows = (
        {"photo": photo, "path": str(path.absolute()), **facts}
        for (photo, path), facts in zip(paths.items(), shelf.read(keys), strict=True)
    )
    write_table(out, "photos", rows)


def _inspect(paths: list[Path]) -> Iterator[Record]:
    """Decode each photo in full, so that every bad one is named now and not hours into a run."""
    problems = []
    for path in paths:
        try:
            data = read_bytes(path)
            height, width, _ = decode(data, path).shape
        except UserError as error:
            problems.append(str(error))
        if not problems:
            yield {"sha256": hashlib.sha256(data).hexdigest(), "width": width, "height": height}
    raise_all(problems)
