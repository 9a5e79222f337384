"""The names under which photos go to an annotation tool, with a model's boxes as a draft.

A name is all that both tools are sure to give back. So it holds a part of the photo's SHA-256,
which finds the photo again, and a checksum of the draft, which tells whether anybody changed it.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from acnegrade.files import digest
from acnegrade.sheets.text import plain

UNTYPED = "lesion"  # the label of a box with no type, since both tools want one
NO_LESIONS = "no lesions"  # the tag by which a rater says that a photo needs no box
CHECKED = "checked"  # the tag by which a rater in CVAT says that a draft is right as it stands
PREFIX = "draft1"  # with the version of this scheme
DIGITS = 12


class DraftName(NamedTuple):
    photo: str
    checksum: str

    @classmethod
    def within(cls, text: str) -> "DraftName | None":
        found = re.search(rf"{PREFIX}-([0-9a-f]{{{DIGITS}}})-([0-9a-f]{{8}})", text)
        return cls(*found.groups()) if found else None

    @property
    def file(self) -> str:
        return f"{PREFIX}-{self.photo}-{self.checksum}.jpg"


def photo_part(sha256: str) -> str:
    return sha256[:DIGITS]


def photos_in(folder: Path) -> set[str]:
    """The `photo_part` of each photo whose copy lies below a folder."""
    names = (DraftName.within(path.name) for path in folder.rglob("*.jpg"))
    return {name.photo for name in names if name}


def checksum(boxes: Iterable[tuple[Sequence[float], str]]) -> str:
    """Of corners and labels, in any order. A draft's corners are whole pixels, so a tool's own
    rounding changes nothing."""
    return digest(sorted((list(map(round, corners)), plain(label)) for corners, label in boxes))[:8]
