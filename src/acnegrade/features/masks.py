"""The masks stage."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.config.schema import Mask
from acnegrade.features.afss import Alpha, skin_mask
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import write_arrays
from acnegrade.store.cache import Cache, cached
from acnegrade.store.records import Record
from acnegrade.store.segments import ArraySegments
from acnegrade.versions import STAGES


def make_masks(job: Mask, runtime: Runtime, photos: Path, out: Path) -> None:
    cohort = read_photos(photos)
    rows: Iterator[dict[str, NDArray[Any]]] = (
        {
            "mask": mask,
            "coverage": np.asarray(mask.mean() / 255, np.float32),
            "little_skin": np.asarray(has_little_skin(mask, job)),
        }
        for mask in cached_masks(cohort, job, runtime, runtime.cache)
    )
    write_arrays(out, "masks", [photo.photo for photo in cohort], rows, recipe=mask_recipe(job))


def cached_masks(
    photos: Sequence[Photo], settings: Mask, runtime: Runtime, cache: Cache
) -> Iterator[Alpha]:
    return cached(
        cache,
        "masks",
        settings.model_dump(exclude={"background", "min_coverage"}),
        ArraySegments(),
        [(photo.key, photo) for photo in photos],
        lambda missing: runtime.prefetch(lambda photo: compute_mask(photo, settings), missing),
    )


def has_little_skin(mask: Alpha, settings: Mask) -> bool:
    return bool(mask.mean() / 255 < settings.min_coverage)


def compute_mask(photo: Photo, settings: Mask) -> Alpha:
    return skin_mask(photo.pixels(settings.max_side), settings)


def mask_recipe(settings: Mask) -> Record:
    """All that decides what a masked photo looks like."""
    return {
        **settings.model_dump(mode="json", exclude={"min_coverage"}),
        "version": STAGES["masks"],
    }
