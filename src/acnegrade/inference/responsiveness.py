"""Responsiveness: a count should rise by the lesions that are grafted onto a photo, and stay as it
is in another light.

The grafts come from other test photos, so the fold that counts them has never seen them.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from PIL import Image

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import DecodedPhoto, Photo, Pixels
from acnegrade.dtypes import Float32Array
from acnegrade.features.augmentation import cast, darkened, dim, shadow
from acnegrade.features.grafts import (
    cut_grafts,
    draw_graft,
    paste_grafts,
    smooth_places,
    stands_alone,
)
from acnegrade.features.window import TYPICAL_SIDE, Window
from acnegrade.files import seed_from
from acnegrade.inference.frozen_fold import FrozenFold
from acnegrade.store.cache import Cache, RecordSegments, cached, photo_key
from acnegrade.store.records import Record

FEWEST_PHOTOS, MOST_PHOTOS = 6, 20  # between these, a fifth of the test photos
GRAFTS, DONORS = 15, 3  # for each photo

Graft = tuple[Float32Array, Float32Array]  # and its box's size, as a share of the face's window


def choose_photos(tested: Iterable[Photo]) -> set[Photo]:
    """Choose by content, so that a few more photos seldom change the choice."""
    photos = sorted(tested, key=lambda photo: seed_from("responsiveness", photo.sha256))
    return set(photos[: min(max(len(photos) // 5, FEWEST_PHOTOS), MOST_PHOTOS)])


def count_changed_photos(
    photos: Sequence[Photo],
    lesions: Mapping[Photo, Boxes],
    folds: Sequence[FrozenFold],
    cache: Cache,
) -> Iterator[Record]:
    """Yield each model's counts of each photo, as it is and changed. `folds` has one for each
    model, and `lesions` are the rater's on photos that none of them learnt from."""
    if not (photos and (folds := [fold for fold in folds if fold.bundle.config.detector])):
        return

    def window(photo: Photo) -> Window:
        frames = (frame for fold in folds for frame in fold.frames([photo], cache).values())
        return next((frame.window for frame in frames), Window.whole(photo.width, photo.height))

    def donors(photo: Photo) -> list[Photo]:
        others = (other for other in lesions if lesions[other] and other.sha256 != photo.sha256)
        return sorted(others, key=lambda other: seed_from(photo.sha256, other.sha256))[:DONORS]

    def compute(missing: list[Photo]) -> Iterator[Record]:
        for photo in missing:
            rng = np.random.default_rng(seed_from("responsiveness", photo.sha256))
            real = [g for d in donors(photo) for g in _cut(d.pixels(), lesions[d], window(d))]
            grafts = real or [_drawn(rng) for _ in range(GRAFTS)]
            chosen = [grafts[n] for n in np.resize(rng.permutation(len(grafts)), GRAFTS)]
            own = lesions.get(photo, Boxes.of())
            pasted, copies = change_photo(photo.pixels(), window(photo), own, chosen, rng)
            counts = {"plain": [fold.count(photo, cache) for fold in folds]}
            for name, pixels in copies.items():
                memory: Cache = {}  # the models share what their encoders computed
                changed = DecodedPhoto.from_image(Image.fromarray(pixels), photo.sha256)
                counts[name] = [fold.count(changed, memory) for fold in folds]
            yield {"grafts": pasted, "drawn": not real, "counts": json.dumps(counts)}

    def key(photo: Photo) -> str:
        used = [
            (p.sha256, lesions[p].rows.tolist()) for p in (photo, *donors(photo)) if p in lesions
        ]
        return photo_key(photo.sha256, used)

    recipe = [fold.bundle.identity([fold.number]) for fold in folds]
    items = [(key(photo), photo) for photo in photos]
    records = cached(cache, "responsiveness", recipe, RecordSegments(), items, compute)
    for photo, record in zip(photos, records, strict=True):
        counts = json.loads(record["counts"])
        for place, fold in enumerate(folds):
            yield {
                "model": fold.bundle.config.model,
                "photo": photo.photo,
                "is_score": fold.learnt == "grades",
                **{name: record[name] for name in ("grafts", "drawn")},
                **{name: by_model[place] for name, by_model in counts.items()},
            }


def change_photo(
    pixels: Pixels, window: Window, own: Boxes, grafts: Sequence[Graft], rng: np.random.Generator
) -> tuple[int, dict[str, Pixels]]:
    """Return the number of grafts that found room in the window, and the photo's changed copies."""
    left, top, right, bottom = window.within(*pixels.shape[1::-1])
    corner, (patches, shares) = np.tile([left, top], 2), zip(*grafts, strict=True)
    sizes, taken = np.array(shares, float) * _side(window), own.with_corners(own.corners - corner)
    places = smooth_places(pixels[top:bottom, left:right], sizes, taken, rng)
    places, dark = places.with_corners(places.corners + corner), darkened(pixels, rng)
    tinted = cast(Image.fromarray(pixels), rng.choice([-0.15, 0.15]))
    return len(places), {
        "grafted": paste_grafts(pixels, patches[: len(places)], places),
        "dark": dark,
        "dark_grafted": paste_grafts(dark, patches[: len(places)], places),
        "relit": np.asarray(shadow(dim(tinted, 0.8), 0.7)),
    }


def _cut(pixels: Pixels, boxes: Boxes, window: Window) -> Iterator[Graft]:
    usable = boxes[stands_alone(pixels, boxes)]
    return zip(cut_grafts(pixels, usable), usable.sizes / np.float32(_side(window)), strict=True)


def _drawn(rng: np.random.Generator) -> Graft:
    return draw_graft(rng), np.full(2, TYPICAL_SIDE * rng.uniform(0.7, 1.2), np.float32)


def _side(window: Window) -> float:
    return float(np.sqrt(window.width * window.height))
