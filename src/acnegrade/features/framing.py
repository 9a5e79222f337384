"""The face finder: a linear model tells which tokens of a small copy of the photo show a face."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acnegrade.cohorts.photos import Photo
from acnegrade.dtypes import Floats
from acnegrade.features.encoder import StoredEncoder
from acnegrade.features.window import Frame, Window
from acnegrade.files import digest
from acnegrade.odds import expit
from acnegrade.store.cache import Cache, RecordSegments, cached, photo_key
from acnegrade.store.records import Record
from acnegrade.store.tables import read_table
from acnegrade.versions import STAGES

GREY = (128, 128, 128)
FACE_SHARE = 0.62  # the root of the face's area, as a share of its window's side
NEARLY_ALL = 0.75  # a window with this share of the photo's short side takes all of that side
ALL_BUT_A_SLIVER = 0.88  # and one with this share of the long side takes the whole photo
CLOSER = 1.3  # the second look's side, against the window that the first look found
OUTLINE, CORE = 0.7, 0.88  # the chance of a face all over a patch, and somewhere in it
TALLEST = 2.2  # a face's height, with some of the neck, against its usual width
FEWEST_TOKENS = 4  # of a face
RIVAL = 0.4  # another face counts if it has this share of the largest one's area
FINER = 4  # the outline is drawn to this fraction of a token
REDUCING_GAP = 4  # a large photo is first shrunk by whole factors, which is much quicker


@dataclass(frozen=True, kw_only=True)
class Crop(Photo):
    """A window of a photo, which the encoders take as they take any photo."""

    source: Photo = field(compare=False)
    window: Window

    @classmethod
    def from_window(cls, photo: Photo, window: Window, side: int) -> "Crop":
        return cls(photo.photo, photo.path, photo.sha256, side, side, source=photo, window=window)

    @property
    def key(self) -> str:
        """A whole photo shares its tokens with the encoders that look for no face."""
        if self.window == Window.whole(self.source.width, self.source.height):
            return self.sha256
        return photo_key(self.sha256, self.window)

    def image(self) -> Image.Image:
        return cut(self.source.image(), self.window, self.width)


def crop_photos(photos: Sequence[Photo], frames: Mapping[Photo, Frame], side: int) -> list[Crop]:
    """Crop each photo to its frame. Without a face finder there are none, and it stays whole."""
    windows = (frames[p].window if frames else Window.whole(p.width, p.height) for p in photos)
    return [Crop.from_window(*pair, side) for pair in zip(photos, windows, strict=True)]


def cut(
    image: Image.Image, window: Window, side: int, reducing_gap: float | None = None
) -> Image.Image:
    """Cut a window out as a square, which is grey beyond the photo."""
    corner, size = np.array(window[:2]), np.array(window[2:])
    near, far = corner.clip(min=0), (corner + size).clip(max=image.size)
    start, end = (np.rint((edge - corner) * side / size).astype(int) for edge in (near, far))
    width, height = (end - start).clip(min=1).tolist()
    shown = image.resize((width, height), Image.Resampling.BICUBIC, (*near, *far), reducing_gap)
    square = Image.new("RGB", (side, side), GREY)
    square.paste(shown, tuple(start.tolist()))
    return square


class Face(NamedTuple):
    """A face's place, in the photo's pixels."""

    centre: Floats
    side: float  # the root of its area


@dataclass(frozen=True)
class FaceFinder:
    encoder: StoredEncoder
    layers: Sequence[int] | None
    weights: Sequence[float] = ()  # one for each channel, and then the bias

    @property
    def recipe(self) -> list[object]:
        return [self.encoder.recipe, self.layers, digest(self.weights), STAGES["frames"]]

    def frames(self, photos: Sequence[Photo], cache: Cache) -> Iterator[Frame]:
        def compute(missing: list[Photo]) -> Iterator[Record]:
            images = self.encoder.runtime.prefetch(lambda photo: photo.image(), missing)
            return (self.frame(image).row for image in images)

        items = [(photo.sha256, photo) for photo in photos]
        rows = cached(cache, "frames", self.recipe, RecordSegments(), items, compute)
        return map(Frame.from_row, rows)

    def frame(self, image: Image.Image) -> Frame:
        """A face that is small in the photo gets a second, closer look."""
        whole = Window.square(np.zeros(2), max(image.size), *image.size)
        faces = self._faces(image, whole) or self._small_faces(image)
        if not faces:
            return Frame(whole, 0, 0)
        face = faces[0]
        if face.side / FACE_SHARE < NEARLY_ALL * whole.width:
            closer = Window.square(face.centre, CLOSER * face.side / FACE_SHARE, *image.size)
            face = next(iter(self._faces(image, closer)), face)
        window = Window.square(face.centre, _window_side(face, *sorted(image.size)), *image.size)
        rivals = sum(other.side**2 >= RIVAL * faces[0].side ** 2 for other in faces)
        return Frame(window, rivals, face.side / window.width)

    def tokens(self, image: Image.Image, window: Window) -> NDArray[np.float16]:
        """Encode a window of the image: (rows, columns, channels)."""
        square = np.asarray(cut(image, window, self.encoder.size, REDUCING_GAP))
        return self.encoder.token_grid(square, self.layers)

    def _small_faces(self, image: Image.Image) -> list[Face]:
        """Search overlapping squares of half the photo's length. Each face is listed once."""
        side = max(image.size) / 2
        across, down = (
            np.linspace(0, length, math.ceil(2 * length / side) + 1) for length in image.size
        )
        windows = {
            Window.square(np.array(centre), side, *image.size) for centre in product(across, down)
        }
        faces = [face for window in sorted(windows) for face in self._faces(image, window)]
        faces.sort(key=lambda face: -face.side)
        return [
            face
            for place, face in enumerate(faces)
            if all(math.dist(face.centre, other.centre) > other.side for other in faces[:place])
        ]

    def _faces(self, image: Image.Image, window: Window) -> list[Face]:
        """Find the faces in a window, the largest first."""
        logits = self.tokens(image, window) @ np.array(self.weights[:-1]) + self.weights[-1]
        chances = cv2.resize(expit(logits), None, fx=FINER, fy=FINER)
        outlined = (chances > OUTLINE).astype(np.uint8)
        _, numbers = cv2.connectedComponents(outlined)
        patches = (numbers == number for number in np.unique(numbers[chances > CORE]))
        faces = [
            _face_in(patch, window) for patch in patches if patch.sum() >= FEWEST_TOKENS * FINER**2
        ]
        return sorted(faces, key=lambda face: -face.side)


def _face_in(skin: NDArray[np.bool_], window: Window) -> Face:
    """Locate the face in a patch of skin. What lies too far down for one is neck and chest."""
    widths, pixel = skin.sum(axis=1), window.width / len(skin)
    rows = np.flatnonzero(widths)
    points = np.argwhere(skin[: rows[0] + round(TALLEST * np.median(widths[rows]))])[:, ::-1]
    middle = (points.min(axis=0) + points.max(axis=0) + 1) / 2
    return Face(window[:2] + pixel * middle, pixel * len(points) ** 0.5)


def _window_side(face: Face, short: int, long: int) -> float:
    """Where little would be cut off, nothing is, since lesions may lie there."""
    side = face.side / FACE_SHARE
    if side >= NEARLY_ALL * short:
        side = max(side, short)
    return long if side >= ALL_BUT_A_SLIVER * long else side


def read_frames(table: Path | None, photos: Sequence[Photo]) -> dict[Photo, Frame]:
    """Read each photo's frame. There are none if no face finder could be trained."""
    rows = {row["photo"]: row for row in read_table(table, "frames")} if table else {}
    return {photo: Frame.from_row(rows[photo.photo]) for photo in photos if rows}
