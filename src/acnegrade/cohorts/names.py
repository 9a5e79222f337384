"""Matching the names that people write to the photos that are there."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from acnegrade.errors import UserError, some
from acnegrade.files import PHOTO_SUFFIXES
from acnegrade.sheets.text import plain


class PhotoNames:
    """Finds a photo's id whatever the case and slashes, with or without suffix and folders."""

    def __init__(self, photos: Iterable[str]) -> None:
        self._photos = set(photos)
        # Under its stem, and under that with its folder: many clinics name every photo left.jpg.
        self._index: dict[tuple[str, ...], list[tuple[str, tuple[str, ...], str]]] = {}
        for photo in sorted(self._photos):
            folders, stem, suffix = _parts(photo)
            for key in [(stem,), (stem, *(folders[-1:] or [""]))]:
                self._index.setdefault(key, []).append((photo, folders, suffix))

    def find(self, name: str, where: str, any_suffix: bool = False) -> str | None:
        if name in self._photos:
            return name
        folders, stem, suffix = _parts(name)
        keys = [(stem, folders[-1]), (stem, "")] if folders else [(stem,)]
        matches = {
            photo: its_folders
            for key in keys
            for photo, its_folders, its_suffix in self._index.get(key, [])
            if (any_suffix or suffix in ("", its_suffix))
            and all(a == b for a, b in zip(folders[::-1], its_folders[::-1], strict=False))
        }
        best = [photo for photo in matches if matches[photo] == folders] or list(matches)
        if len(best) > 1:
            raise UserError(f"{where}: `{name}` could be {some(best)}. Give its folder and suffix.")
        return best[0] if best else None


def _parts(name: str) -> tuple[tuple[str, ...], str, str]:
    path = PurePosixPath(plain(name).replace("\\", "/"))
    if path.suffix in PHOTO_SUFFIXES:
        return path.parent.parts, path.stem, path.suffix
    return path.parent.parts, path.name, ""
