"""The tokens stage: a grid of a frozen encoder's features for each photo."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo, Pixels, read_photos, resized
from acnegrade.dtypes import Float32Array
from acnegrade.errors import UserError
from acnegrade.features.encoder import StoredEncoder
from acnegrade.features.framing import Crop, crop_photos, read_frames
from acnegrade.features.quality import find_skin
from acnegrade.features.training_views import MOST_GRAFTS, TrainingView
from acnegrade.features.window import Frame, mean_token
from acnegrade.jobs import TokensJob
from acnegrade.progress import warn
from acnegrade.runtime import Runtime
from acnegrade.store.cache import (
    ArraySegments,
    Cache,
    CacheBucket,
    RecordSegments,
    cached,
    write_tokens,
)
from acnegrade.store.records import Record
from acnegrade.store.tables import read_boxes, read_facts

MAX_SIDE, MAX_UNASKED = 4096, 1344  # pixels of a square
LEAST_OF_WANTED = 2 / 3  # boxed lesions may be this much smaller than `lesion_pixels`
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
    boxes: Path | None = None,
) -> None:
    """Encode each photo, and its training views. The `boxes` give the lesions' size, and grafts."""
    cohort, drawn = read_photos(photos), read_boxes(boxes) if boxes else {}
    framed, chosen = read_frames(frames, cohort), runtime.shard_items(cohort)
    side = input_size(job, crop_photos(cohort, framed, job.size), drawn)
    encoder = StoredEncoder(weights, job.tile or side, job.precision, runtime)
    grids = GridEncoder(encoder, side, job.layers, job.skip_skinless)
    framing = frames and read_facts(frames, "frames")["recipe"]
    store_tokens(out, grids, chosen, framed, drawn, job.worsened_views, runtime.cache, framing)


def store_tokens(
    out: Path,
    grids: "GridEncoder",
    photos: Sequence[Photo],
    framed: Mapping[Photo, Frame],
    drawn: Mapping[str, Boxes],
    worsened_views: int,
    cache: Path,
    framing: object = None,
) -> None:
    """Write the store that heads train on. `framing` is the recipe of the frames."""
    bucket = CacheBucket(cache, "tokens", grids.recipe, ArraySegments())
    plain = crop_photos(photos, framed, grids.side)
    views = [
        [TrainingView.from_crop(crop, number, drawn.get(crop.photo)) for crop in plain]
        for number in range(1, worsened_views + 1)
    ]
    by_view: list[Sequence[Crop]] = [plain, *views]
    bucket.fill({c.key: c for crops in zip(*by_view, strict=True) for c in crops}, grids.compute)
    beside = {"windows": np.stack([[crop.window for crop in crops] for crops in by_view], axis=1)}
    if framed:
        beside["frame"] = np.stack([framed[photo].array for photo in photos])
    if views:
        means = (bucket.read([view.key for view in some], READ_AT_ONCE) for some in views)
        beside |= {
            "worsened_means": np.stack(
                [[mean_token(g, bool(framed)) for g in m] for m in means], 1
            ),
            "grafts": np.stack([_graft_rows(some, grids.side, cache) for some in views], 1),
            "from_boxes": np.array([bool(view.lesions) for view in views[0]]),
        }
    recipe = [*grids.recipe, framing, worsened_views]
    facts = {"recipe": recipe, "precision": grids.encoder.recipe["precision"]}
    keys = [[crop.key for crop in crops] for crops in by_view]
    write_tokens(out, bucket, [photo.photo for photo in photos], keys, facts, beside)


def _graft_rows(views: Sequence[TrainingView], side: int, cache: Cache) -> Float32Array:
    """Return the boxes of each view's grafts, with NaN in the rows left over: (views, most, 5)."""

    def compute(missing: list[TrainingView]) -> Iterator[Record]:
        return ({"rows": view.grafts.rows.tolist()} for view in missing)

    items = [(view.key, view) for view in views]
    records = cached(cache, "grafts", side, RecordSegments(), items, compute)
    rows = [(record["rows"] + MOST_GRAFTS * [5 * [np.nan]])[:MOST_GRAFTS] for record in records]
    return np.array(rows, np.float32)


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


def input_size(job: TokensJob, crops: Sequence[Crop], boxes: Mapping[str, Boxes]) -> int:
    """Return the side of all photos' squares: the encoder's, or that which suits their lesions.

    Boxes only ever enlarge it, as far as keeps lesions in sight and the photos have the pixels."""
    step, whole = job.tile or job.size, median(math.prod(c.window[2:]) ** 0.5 for c in crops)
    if job.lesion_pixels and job.lesion_size:
        side = step * max(1, round(job.lesion_pixels / job.lesion_size * whole / step))
        if side > MAX_SIDE:
            raise UserError(
                f"The photos would be encoded at {side} pixels a side, over the limit of "
                f"{MAX_SIDE}. Crop them to the face, or lower the encoder's `lesion_pixels`."
            )
        return side
    shares = (crop.window.shares(boxes[crop.photo]) for crop in crops if crop.photo in boxes)
    if not (job.lesion_pixels and (sides := [b.typical_side or 0 for b in shares if b])):
        return job.size
    wanted = min(LEAST_OF_WANTED * job.lesion_pixels / max(median(sides), 1e-6), whole - step + 1)
    if wanted > MAX_UNASKED:
        warn(
            f"The boxed lesions are only {median(sides) * MAX_UNASKED:.0f} pixels wide at "
            f"{MAX_UNASKED} pixels a side. To encode the photos larger, set `lesion_size`."
        )
    return max(job.size, step * math.ceil(min(wanted, MAX_UNASKED) / step))
