"""The augmented views that density heads train on: grafted, of darker skin, by a worse camera.

A photo's grafts come from its own boxes, so a head that does not see the photo sees none of its
lesions anywhere. A photo without boxes gets drawn lesions.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image, ImageOps

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Pixels
from acnegrade.dtypes import Float32Array, Floats
from acnegrade.features.augmentation import darkened, worsened
from acnegrade.features.framing import Crop, cut
from acnegrade.features.grafts import (
    cut_grafts,
    draw_graft,
    paste_grafts,
    smooth_places,
    stands_alone,
)
from acnegrade.features.lookalikes import draw_lookalikes
from acnegrade.features.window import TYPICAL_SIDE, Window, is_grafted, mirrored
from acnegrade.files import seed_from
from acnegrade.store.cache import photo_key

ZOOMS = (0.85, 1.15)  # the window's side, against the plain view's
DRIFT = 0.04  # of that side
RESOLUTIONS = (1.2, 1.7)  # at which a view is made, against that at which it is encoded
FEWEST_GRAFTS, MOST_GRAFTS = 8, 20
SHAMS = 2  # grafts of plain skin, so that a head cannot go by the traces of grafting
LOOKALIKE_PLACES = 10
# Of darker skin and of each fault, in a view with grafts. The others have twice this, which
# makes up for the plain photo. Otherwise a head learns that dark or blurred skin has more lesions.
CHANCE = 0.25
CONTRASTS = (0.5, 1)  # of a graft on darkened skin, which hides some of a lesion's redness


@dataclass(frozen=True, kw_only=True)
class TrainingView(Crop):
    number: int  # from 1
    lesions: Boxes = field(compare=False)  # the rater's, in the photo's pixels

    @classmethod
    def from_crop(cls, crop: Crop, number: int, lesions: Boxes | None = None) -> "TrainingView":
        rng, size = np.random.default_rng(seed_from(crop.sha256, number)), np.array(crop.window[2:])
        zoomed = size * np.exp(rng.uniform(*np.log(ZOOMS)))
        corner = crop.window[:2] + (size - zoomed) / 2 + size * rng.uniform(-DRIFT, DRIFT, 2)
        window = Window(*np.rint([*corner, *zoomed]).astype(int).tolist())
        lesions = (lesions or Boxes.of()).ranked()
        photo = crop.photo, crop.path, crop.sha256, crop.width, crop.height
        return cls(*photo, source=crop.source, window=window, number=number, lesions=lesions)

    @property
    def key(self) -> str:
        return photo_key(self.sha256, self.window, self.number, self.lesions.corners.tolist())

    @cached_property
    def grafts(self) -> Boxes:
        """Where the grafts lie, from 0 to 1 of the view."""
        return self._draw()[1]

    def image(self) -> Image.Image:
        image, vars(self)["grafts"] = self._draw()  # which saves drawing it again
        return image

    def _draw(self) -> tuple[Image.Image, Boxes]:
        rng = np.random.default_rng(seed_from(self.sha256, self.number, "pixels"))
        side = round(self.width * rng.uniform(*RESOLUTIONS))
        pixels = np.asarray(cut(self.source.image(), self.window, side))
        lesions = self.window.shares(self.lesions).times(side, side)
        has_grafts = is_grafted(self.number)
        chance = CHANCE if has_grafts else 2 * CHANCE
        count = has_grafts * int(rng.integers(FEWEST_GRAFTS, MOST_GRAFTS + 1))
        pixels, grafts = _grafted(pixels, lesions, count, rng.random() < chance, rng)
        image = worsened(Image.fromarray(pixels), chance, rng)
        image = image.resize((self.width,) * 2, Image.Resampling.BICUBIC)
        grafts = grafts.over(side, side)
        return (ImageOps.mirror(image), mirrored(grafts)) if has_grafts else (image, grafts)


def _grafted(
    pixels: Pixels, lesions: Boxes, count: int, is_dark: bool, rng: np.random.Generator
) -> tuple[Pixels, Boxes]:
    """Add things that are not lesions, maybe darken the skin, and graft where it is smooth."""
    side = lesions.typical_side or TYPICAL_SIDE * len(pixels)
    grafts, sizes = _choose_grafts(pixels, lesions, count, side, rng)
    free = smooth_places(pixels, np.full((LOOKALIKE_PLACES, 2), side), lesions, rng)
    apart = np.linalg.norm(free.centres[:, None] - lesions.centres, axis=2) / side
    free = free[np.argsort(np.exp(-((apart / 3) ** 2)).sum(axis=1))]  # so that no beard hides any
    shams = cut_grafts(pixels, free[-SHAMS:])
    pixels = draw_lookalikes(pixels, free.centres.astype(float), side, rng)
    places = smooth_places(pixels, np.vstack([free[-SHAMS:].sizes, sizes]), lesions, rng)
    if is_dark:
        pixels, contrast = darkened(pixels, rng), rng.uniform(*CONTRASTS)
        grafts = [1 + contrast * (graft - 1) for graft in grafts]
    return paste_grafts(pixels, [*shams, *grafts][: len(places)], places), places[len(shams) :]


def _choose_grafts(
    pixels: Pixels, lesions: Boxes, count: int, side: float, rng: np.random.Generator
) -> tuple[list[Float32Array], Floats]:
    """Return grafts, and the sizes of their boxes."""
    if not (count and (usable := lesions[stands_alone(pixels, lesions)])):
        sizes = side * rng.lognormal(-0.1, 0.25, (count, 1)) * rng.uniform(0.85, 1.15, (count, 2))
        return [draw_graft(rng) for _ in sizes], sizes
    chosen = usable[rng.integers(len(usable), size=count)]
    flips = rng.choice([-1, 1], (count, 2))
    grafts = [g[::y, ::x] for g, (y, x) in zip(cut_grafts(pixels, chosen), flips, strict=True)]
    return grafts, chosen.sizes * rng.uniform(0.75, 1.2, (count, 1))
