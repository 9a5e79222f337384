"""The tokens stage: a grid of a frozen encoder's features for each photo."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.config.jobs import TokensJob
from acnegrade.errors import UserError
from acnegrade.features.stored_encoder import StoredEncoder
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import write_arrays
from acnegrade.store.cache import Shelf
from acnegrade.store.segments import ArraySegments

MAX_SIDE = 4096
READ_AT_ONCE = 16  # grids take megabytes each


def embed_tokens(
    job: TokensJob, photos_table: Path, weights: Path, runtime: Runtime, out: Path
) -> None:
    photos = read_photos(photos_table)
    side = side_for(job, photos)
    encoder = StoredEncoder(weights, job.tile or side, job.precision)

    def compute(missing: list[Photo]) -> Iterator[NDArray[np.float16]]:
        network = encoder.load(runtime)
        for photo in missing:
            square = Image.fromarray(photo.pixels()).resize((side, side), Image.Resampling.BICUBIC)
            yield network.token_grid(np.asarray(square), job.layers)

    recipe = [encoder.recipe, side, job.layers]
    shelf = Shelf(runtime.cache, "tokens", recipe, ArraySegments())
    shelf.fill({photo.sha256: photo for photo in photos}, compute)
    grids = shelf.read([photo.sha256 for photo in photos], READ_AT_ONCE)
    rows = ({"tokens": grid} for grid in grids)
    write_arrays(out, "tokens", [photo.photo for photo in photos], rows, recipe=recipe)


def side_for(job: TokensJob, photos: list[Photo]) -> int:
    """Photos become squares of one size: the encoder's, or that which suits their lesions."""
    if job.zoom is None:
        return job.size
    step = job.tile or job.size
    wanted = job.zoom * median((photo.width * photo.height) ** 0.5 for photo in photos)
    side = step * max(1, round(wanted / step))
    if side > MAX_SIDE:
        raise UserError(
            f"The photos would be encoded at {side} pixels a side, over the limit of {MAX_SIDE}. "
            "Crop them to the face, or lower the encoder's `lesion_pixels`."
        )
    return side
