"""The tokens stage: a grid of a frozen encoder's features for each photo."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acnegrade.cohorts.photos import Photo, Pixels, read_photos, resized
from acnegrade.dtypes import Float32Array
from acnegrade.errors import UserError
from acnegrade.features.encoder import StoredEncoder
from acnegrade.features.framing import Crop, crop_photos, read_frames
from acnegrade.features.quality import find_skin
from acnegrade.features.window import Frame, mean_token
from acnegrade.jobs import TokensJob
from acnegrade.runtime import Runtime
from acnegrade.store.cache import ArraySegments, Cache, CacheBucket, cached, write_tokens
from acnegrade.store.tables import read_facts

MAX_SIDE = 4096
READ_AT_ONCE = 16  # grids take megabytes each
SKIN_SIDE = 112  # pixels of a tile, as it is searched for skin
LEAST_SKIN = 0.01  # of a tile that is encoded


def embed_tokens(
    job: TokensJob,
    runtime: Runtime,
    photos: Path,
    weights: Path,
    out: Path,
    frames: Path | None = None,
) -> None:
    cohort = read_photos(photos)
    side, chosen = input_size(job, cohort), runtime.shard_items(cohort)
    encoder = StoredEncoder(weights, job.tile or side, job.precision, runtime)
    grids = GridEncoder(encoder, side, job.layers, job.skip_skinless)
    bucket = CacheBucket(runtime.cache, "tokens", grids.recipe, ArraySegments())
    framed = read_frames(frames, chosen) if frames else {}
    views = [crop_photos(chosen, framed, side, view) for view in range(job.worsened_views + 1)]
    bucket.fill({crop.key: crop for crops in views for crop in crops}, grids.compute)
    finder = frames and read_facts(frames, "frames")["recipe"]
    recipe = [*grids.recipe, finder, job.worsened_views]
    beside = _view_arrays(views, framed, bucket) if frames or job.worsened_views else {}
    keys = [[crop.key for crop in crops] for crops in views]
    write_tokens(out, bucket, [photo.photo for photo in chosen], keys, recipe, beside)


def _view_arrays(
    views: list[list[Crop]], frames: Mapping[Photo, Frame], bucket: CacheBucket[NDArray[Any]]
) -> dict[str, NDArray[Any]]:
    """Return the small arrays that are stored beside the grids. Each has a row for each photo."""

    def means(crops: list[Crop]) -> list[Float32Array]:
        grids = bucket.read([crop.key for crop in crops], READ_AT_ONCE)
        return [mean_token(grid, bool(frames)) for grid in grids]

    arrays = {"windows": np.stack([[crop.window for crop in crops] for crops in views], axis=1)}
    if frames:
        arrays["frame"] = np.stack([frames[crop.source].array for crop in views[0]])
    if worsened := views[1:]:
        arrays["worsened_means"] = np.stack(list(map(means, worsened)), axis=1)
    return arrays


@dataclass(frozen=True)
class GridEncoder:
    """Encodes photos as squares of one side, each into a grid of tokens."""

    encoder: StoredEncoder
    side: int
    layers: Sequence[int] | None
    skip_skinless: bool

    @property
    def recipe(self) -> list[object]:
        return [self.encoder.recipe, self.side, self.layers, self.skip_skinless and LEAST_SKIN]

    def encode(self, crops: Sequence[Crop], cache: Cache) -> Iterator[NDArray[np.float16]]:
        items, form = [(crop.key, crop) for crop in crops], ArraySegments()
        return cached(cache, "tokens", self.recipe, form, items, self.compute, READ_AT_ONCE)

    def compute(self, photos: Sequence[Photo]) -> Iterator[NDArray[np.float16]]:
        for square, skipped in self.encoder.runtime.prefetch(self._square, photos):
            yield self.encoder.token_grid(square, self.layers, skipped)

    def _square(self, photo: Photo) -> tuple[Pixels, NDArray[np.bool_] | None]:
        square = np.asarray(photo.image().resize((self.side,) * 2, Image.Resampling.BICUBIC))
        across = self.side // self.encoder.size
        return square, _skinless_tiles(square, across) if self.skip_skinless else None


def _skinless_tiles(square: Pixels, across: int) -> NDArray[np.bool_]:
    """Mark the tiles that have no skin, row by row. If all lack it the light must be to blame, so
    none is marked."""
    side = across * SKIN_SIDE
    skin = find_skin(resized(square, side, side)).reshape(across, SKIN_SIDE, across, SKIN_SIDE)
    skinless = skin.mean((1, 3)).ravel() < LEAST_SKIN
    return np.asarray(skinless & ~skinless.all())


def input_size(job: TokensJob, photos: list[Photo]) -> int:
    """Return the side of all photos' squares: the encoder's, or that which suits their lesions."""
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
