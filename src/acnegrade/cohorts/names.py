"""Matching the names that people and tools write to the photos that are there."""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import product
from pathlib import PurePosixPath
from urllib.parse import unquote

from acnegrade.cohorts.discovery import PHOTO_SUFFIXES
from acnegrade.errors import Place, UserError, some
from acnegrade.text import plain

# Label Studio adds one on upload and one on export. A date or a padded id is no such prefix.
UPLOAD_PREFIX = re.compile(r"(^|/)(?!(?:00|19|20)\d{6})[0-9a-f]{8}(?:-|__)(?=[^/]+$)")
ROBOFLOW_SUFFIX = re.compile(r"(?:_(jpe?g|png|bmp|webp|tiff?|hei[cf]|avif))?[.-]rf[.-]\w{20,}.*")
# What leads to Label Studio's uploads or to a local file, and a link's signature.
SERVER_PARTS = re.compile(r"^.*\bupload/\d+/|^.*\?d=|\?.*")


class PhotoNames:
    """Finds a photo's id whatever the case and slashes, with or without suffix and folders."""

    def __init__(self, photos: Iterable[str]) -> None:
        self._photos = set(photos)
        self._index = _Index((photo, photo) for photo in self._photos)

    def find(self, name: str, where: Place | str = "", any_suffix: bool = False) -> str | None:
        """Return the photo with this name, if any. Several are an error, led by `where`."""
        if name in self._photos:
            return name
        best = self._matches(name, any_suffix)
        if len(best) > 1:
            problem = f"`{name}` could be {some(best)}. Give its folder and suffix."
            raise UserError(f"{where}: {problem}" if where else problem)
        return best[0] if best else None

    def has(self, name: str) -> bool:
        """Tell whether the name fits a photo, or several."""
        return name in self._photos or bool(self._matches(name, any_suffix=False))

    def guess(self, name: str) -> str | None:
        """Return the one photo that a tool may have given this name."""
        for form in _earlier_forms(unquote(SERVER_PARTS.sub("", name.replace("\\", "/")))):
            *folders, file = form.split("/")
            # A folder that holds photos is the user's own, and p2/left.jpg is not p1/left.jpg.
            tried = [form] if self._index.folders & set(folders[-1:]) else [form, file]
            for path, any_suffix in product(tried, (False, True)):
                best = self._index.matches(path, any_suffix)
                if best := best or self._uploaded.matches(_evened(path), any_suffix):
                    return best[0] if len(best) == 1 else None
        return None

    def _matches(self, name: str, any_suffix: bool) -> list[str]:
        found = self._index.matches(name, any_suffix)
        return found or self._exported.matches(_evened(name), any_suffix)

    @cached_property
    def _exported(self) -> "_Index":
        """The photos that came out of a tool's export, under the names that they had before."""
        return _Index(
            (photo, _evened(form)) for photo in self._photos for form in _earlier_forms(photo)[1:]
        )

    @cached_property
    def _uploaded(self) -> "_Index":
        """Roboflow turns a name's brackets and the like into hyphens. Label Studio drops them."""
        return _Index(
            (photo, _evened(name))
            for photo in self._photos
            for name in {photo, re.sub(r"[^\w./ -]", "", photo)}
        )


class _Index:
    def __init__(self, photos_and_names: Iterable[tuple[str, str]]) -> None:
        self.folders: set[str] = set()
        # Under its stem, and under that with its folder: many clinics name every photo left.jpg.
        self._entries: dict[tuple[str, ...], list[tuple[str, tuple[str, ...], str]]] = {}
        for photo, name in sorted(photos_and_names):
            folders, stem, suffix = _parts(name)
            self.folders.update(folders[-1:])
            for key in [(stem,), (stem, *(folders[-1:] or [""]))]:
                self._entries.setdefault(key, []).append((photo, folders, suffix))

    def matches(self, name: str, any_suffix: bool) -> list[str]:
        folders, stem, suffix = _parts(name)
        keys = [(stem, folders[-1]), (stem, "")] if folders else [(stem,)]
        matches = {
            photo: known_folders
            for key in keys
            for photo, known_folders, known_suffix in self._entries.get(key, [])
            if (any_suffix or suffix in ("", known_suffix))
            and all(a == b for a, b in zip(folders[::-1], known_folders[::-1], strict=False))
        }
        return [photo for photo in matches if matches[photo] == folders] or list(matches)


def _parts(name: str) -> tuple[tuple[str, ...], str, str]:
    path = PurePosixPath(plain(name).replace("\\", "/"))
    if path.suffix in PHOTO_SUFFIXES:
        return path.parent.parts, path.stem, path.suffix
    return path.parent.parts, path.name, ""


def _earlier_forms(name: str) -> list[str]:
    """List the name, and then the name with more and more of what tools add to it taken off."""
    forms = [plain(name)]
    forms.append(ROBOFLOW_SUFFIX.sub(lambda found: f".{found[1]}" if found[1] else "", forms[0]))
    for _ in range(2):
        forms.append(UPLOAD_PREFIX.sub(r"\1", forms[-1]))
    return list(dict.fromkeys(forms))


def _evened(name: str) -> str:
    """Put one hyphen for each run of spaces and punctuation in the name's stem."""
    folders, stem, suffix = _parts(name)
    return "/".join([*folders, re.sub(r"[\W_]+", "-", stem).strip("-") + suffix])
