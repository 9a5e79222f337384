"""One photo with a model's boxes, as both annotation tools get it."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from acnegrade.boxes import Boxes
from acnegrade.cohorts.annotations.draft_names import UNTYPED, DraftName, checksum, photo_part
from acnegrade.cohorts.photos import Photo


class DraftBox(NamedTuple):
    corners: list[int]
    label: str


@dataclass(frozen=True)
class Draft:
    photo: Photo
    boxes: list[DraftBox]

    @classmethod
    def from_boxes(cls, photo: Photo, found: Boxes) -> "Draft":
        """Each box is widened to whole pixels, and lies on the photo."""
        size = np.array([photo.width, photo.height])
        near = np.floor(found.corners[:, :2]).clip(0, size - 1)
        far = np.ceil(found.corners[:, 2:]).clip(near + 1, size)
        corners = np.hstack([near, far]).astype(int).tolist()
        labels = (name or UNTYPED for name in found.lesion_type)
        return cls(photo, list(map(DraftBox, corners, labels)))

    @property
    def file(self) -> str:
        return DraftName(photo_part(self.photo.sha256), checksum(self.boxes)).file

    def save_photo(self, folder: Path) -> None:
        """Upright, in sRGB and with no metadata, so that a browser shows what the model saw."""
        Image.fromarray(self.photo.pixels()).save(folder / self.file, quality=95, subsampling=0)
