"""A window of a photo, which the encoders take as they take any photo."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from PIL import Image

from acnegrade.cohorts.photos import Photo
from acnegrade.features.framing.worsening import worsened, worsened_window
from acnegrade.geometry.window import Frame, Window
from acnegrade.store.cache import photo_key

GREY = (128, 128, 128)


@dataclass(frozen=True, kw_only=True)
class Shot(Photo):
    source: Photo = field(compare=False)
    window: Window
    view: int  # 0 is the plain one, and the others are worsened

    @classmethod
    def from_window(cls, photo: Photo, window: Window, side: int, view: int = 0) -> "Shot":
        """It is a square of this side."""
        window, named = worsened_window(window, photo.sha256, view), (photo.photo, photo.path)
        return cls(*named, photo.sha256, side, side, source=photo, window=window, view=view)

    @property
    def key(self) -> str:
        """A whole photo shares its tokens with the encoders that look for no face."""
        if not self.view and self.window == Window.whole(self.source.width, self.source.height):
            return self.source.key
        return photo_key(self.source.key, [self.window, self.view])

    def image(self) -> Image.Image:
        image = self.source.image()
        if not self.view:
            return cut(image, self.window, self.width)
        square = worsened(partial(cut, image, self.window), self.width, self.sha256, self.view)
        return square.resize((self.width,) * 2, Image.Resampling.BICUBIC)


def frame_shots(
    photos: Sequence[Photo], frames: Mapping[Photo, Frame], side: int, view: int = 0
) -> list[Shot]:
    """Without a face finder there are no `frames`, and each shot is of a whole photo."""
    windows = (frames[p].window if frames else Window.whole(p.width, p.height) for p in photos)
    return [Shot.from_window(*pair, side, view) for pair in zip(photos, windows, strict=True)]


def cut(image: Image.Image, window: Window, side: int, gap: float | None = None) -> Image.Image:
    """As a square of this side, which is grey beyond the photo. Pillow takes the reducing `gap`."""
    corner, size = np.array(window[:2]), np.array(window[2:])
    near, far = corner.clip(min=0), (corner + size).clip(max=image.size)
    start, end = (np.rint((edge - corner) * side / size).astype(int) for edge in (near, far))
    width, height = (end - start).clip(min=1).tolist()
    shown = image.resize((width, height), Image.Resampling.BICUBIC, (*near, *far), gap)
    square = Image.new("RGB", (side, side), GREY)
    square.paste(shown, tuple(start.tolist()))
    return square
