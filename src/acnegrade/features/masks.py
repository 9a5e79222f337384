"""The masks stage."""

from pathlib import Path

import numpy as np

from acnegrade.cohorts.photos import read_photos
from acnegrade.config.schema import Mask
from acnegrade.features.afss import skin_mask
from acnegrade.store.arrays import write_arrays
from acnegrade.store.cache import Shelf
from acnegrade.store.segments import ArraySegments
from acnegrade.versions import STAGES


def make_masks(settings: Mask, photos_table: Path, cache: Path, out: Path) -> None:
    photos = read_photos(photos_table)
    recipe = settings.model_dump(exclude={"background", "min_coverage"})
    shelf = Shelf(cache, "masks", recipe, ArraySegments())
    shelf.fill(
        {photo.sha256: photo for photo in photos},
        lambda missing: (skin_mask(photo.pixels(), settings) for photo in missing),
    )
    rows = (
        {
            "mask": mask,
            "coverage": np.asarray(coverage := mask.mean() / 255, np.float32),
            "little_skin": np.asarray(coverage < settings.min_coverage),
        }
        for mask in shelf.read([photo.sha256 for photo in photos])
    )
    write_arrays(
        out,
        "masks",
        [photo.photo for photo in photos],
        rows,
        recipe={**recipe, "background": settings.background, "version": STAGES["masks"]},
    )
