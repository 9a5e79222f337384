"""The faces stage: one embedding for each view of each masked photo."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.photos import Photo, Pixels, by_photo, read_photos, resized
from acnegrade.features.augmentation import View, draw_views
from acnegrade.features.encoder import StoredEncoder
from acnegrade.features.masks import Alpha, masked
from acnegrade.jobs import FacesJob
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.cache import ArraySegments, Cache, cached, photo_key
from acnegrade.store.records import Record


def embed_faces(
    job: FacesJob, runtime: Runtime, photos: Path, masks: Path, weights: Path, out: Path
) -> None:
    chosen, stored = runtime.share_of(read_photos(photos)), Arrays(masks, "masks")
    recipe = stored.facts["recipe"]
    encoder = StoredEncoder.on(runtime, weights, job.size, job.precision)
    items = [
        (photo, view) for photo in chosen for view in draw_views(photo.sha256, job.augmentation)
    ]
    embeddings = face_embeddings(
        items, lambda p: stored.one("mask", p.photo), recipe, encoder, runtime, runtime.cache
    )
    ids = [photo.photo for photo in chosen]
    rows = (
        {
            "embedding": np.stack([next(embeddings) for _ in range(1 + job.augmentation.views)]),
            "little_skin": np.asarray(little_skin),
        }
        for little_skin in stored.many("little_skin", ids)
    )
    write_arrays(out, "faces", ids, rows, encoder=encoder.recipe, mask=recipe)


def face_embeddings(
    items: Sequence[tuple[Photo, View]],
    compute_mask: Callable[[Photo], Alpha],
    mask_recipe: Record,
    encoder: StoredEncoder,
    runtime: Runtime,
    cache: Cache,
) -> Iterator[NDArray[np.float16]]:
    def images(item: tuple[Photo, list[View]]) -> list[Pixels]:
        photo, views = item
        pixels, mask = photo.pixels(mask_recipe["max_side"]), compute_mask(photo)
        return [face_image(pixels, mask, v, mask_recipe["background"], encoder.size) for v in views]

    def compute(missing: list[tuple[Photo, View]]) -> Iterator[NDArray[np.float16]]:
        network = encoder.load(runtime)
        return network.embed(chain.from_iterable(runtime.prefetch(images, by_photo(missing))))

    keyed = [(photo_key(photo.key, astuple(view)), (photo, view)) for photo, view in items]
    return cached(cache, "faces", [encoder.recipe, mask_recipe], ArraySegments(), keyed, compute)


def face_image(pixels: Pixels, mask: Alpha, view: View, background: int, size: int) -> Pixels:
    """What the encoder sees: the whole photo's skin, with no crop."""
    skin = masked(view.relit(pixels), mask, background)
    return resized(view.moved(skin, background), size, size)
