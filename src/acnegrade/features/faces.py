"""The faces stage: one embedding for each view of each masked photo."""

from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.photos import Photo, Pixels, read_photos, resized, shrunk, with_pixels
from acnegrade.config.jobs import FacesJob
from acnegrade.features.afss import Alpha, masked
from acnegrade.features.stored_encoder import StoredEncoder
from acnegrade.features.views import View, views_of
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.cache import Shelf, photo_key
from acnegrade.store.segments import ArraySegments


def embed_faces(
    job: FacesJob, photos_table: Path, masks_store: Path, weights: Path, runtime: Runtime, out: Path
) -> None:
    photos = read_photos(photos_table)
    masks = Arrays(masks_store, "masks")
    mask_recipe = masks.facts["recipe"]
    encoder = StoredEncoder(weights, job.size, job.precision)

    def compute(missing: list[tuple[Photo, View]]) -> Iterator[NDArray[np.float16]]:
        images = (
            face_image(
                shrunk(pixels, mask_recipe["max_side"]),
                masks.one("mask", photo.photo),
                view,
                mask_recipe["background"],
                job.size,
            )
            for photo, pixels, view in with_pixels(missing)
        )
        return encoder.load(runtime).embed(images)

    items = [(photo, view) for photo in photos for view in views_of(photo.sha256, job.augmentation)]
    keys = [photo_key(photo.sha256, astuple(view)) for photo, view in items]
    shelf = Shelf(runtime.cache, "faces", [encoder.recipe, mask_recipe], ArraySegments())
    shelf.fill(dict(zip(keys, items, strict=True)), compute)

    ids = [photo.photo for photo in photos]
    embeddings = shelf.read(keys)
    rows = (
        {
            "embedding": np.stack([next(embeddings) for _ in range(1 + job.augmentation.views)]),
            "little_skin": np.asarray(little_skin),
        }
        for little_skin in masks.many("little_skin", ids)
    )
    write_arrays(out, "faces", ids, rows, encoder=encoder.recipe, mask=mask_recipe)


def face_image(pixels: Pixels, mask: Alpha, view: View, background: int, size: int) -> Pixels:
    """What the encoder sees: the whole photo's skin, with no crop."""
    skin = masked(view.relit(pixels), mask, background)
    return resized(view.moved(skin, background), size, size)
