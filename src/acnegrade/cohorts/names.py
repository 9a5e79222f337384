"""Matching the names that people write to the photos that are there."""

import unicodedata
from collections.abc import Iterable
from pathlib import PurePosixPath

from acnegrade.errors import UserError, some
from acnegrade.files import PHOTO_SUFFIXES


def plain(text: str) -> str:
    """Text with its case, spacing and Unicode form evened out."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


class PhotoNames:
    """Finds a photo's id whatever the case and slashes, with or without suffix and folders."""

    def __init__(self, photos: Iterable[str]) -> None:
        self._photos = set(photos)
        self._by_stem: dict[str, list[tuple[str, tuple[str, ...], str]]] = {}
        for photo in sorted(self._photos):
            folders, stem, suffix = _parts(photo)
            self._by_stem.setdefault(stem, []).append((photo, folders, suffix))

    def find(self, name: str, where: str) -> str | None:
        if name in self._photos:
            return name
        folders, stem, suffix = _parts(name)
        matches = {
            photo: its_folders
            for photo, its_folders, its_suffix in self._by_stem.get(stem, [])
            if suffix in ("", its_suffix)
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
