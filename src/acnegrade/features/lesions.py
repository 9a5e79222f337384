"""The lesions stage: each photo's most confident boxes, as patch embeddings and geometry."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes, ranked, typical_side
from acnegrade.cohorts.photos import Photo, Pixels, by_photo, read_photos
from acnegrade.config.jobs import LesionsJob
from acnegrade.features.stored_encoder import StoredEncoder
from acnegrade.features.views import View, views_of
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import write_arrays
from acnegrade.store.box_table import read_boxes
from acnegrade.store.cache import Cache, cached, photo_key
from acnegrade.store.segments import ArraySegments


def embed_lesions(
    job: LesionsJob,
    photos_table: Path,
    boxes_table: Path,
    weights: Path,
    runtime: Runtime,
    out: Path,
) -> None:
    boxes = read_boxes(boxes_table, job.rater)
    photos = runtime.share_of([p for p in read_photos(photos_table) if p.photo in boxes.by_photo])
    found = {photo: ranked(boxes.by_photo[photo.photo], job.confidence) for photo in photos}
    views = {photo: views_of(photo.sha256, job.augmentation) for photo in photos}
    encoder = StoredEncoder(weights, job.size, job.precision)
    rows = lesion_sets(found, views, job.max_lesions, encoder, runtime, runtime.cache)
    ids = [photo.photo for photo in photos]
    write_arrays(out, "lesions", ids, rows, encoder=encoder.recipe, cap=boxes.cap)


def lesion_sets(
    found: Mapping[Photo, Boxes],
    views: Mapping[Photo, list[View]],
    max_lesions: int,
    encoder: StoredEncoder,
    runtime: Runtime,
    cache: Cache,
) -> Iterator[dict[str, NDArray[Any]]]:
    """A row of the lesions store for each photo. Its boxes come most confident first."""
    chosen = {photo: boxes[:max_lesions] for photo, boxes in found.items()}

    def patches(item: tuple[Photo, list[View]]) -> list[Pixels]:
        photo, its_views = item
        if not len(chosen[photo]):
            return []
        pixels = photo.pixels()
        return [
            view.patch(pixels, box, encoder.size) for view in its_views for box in chosen[photo]
        ]

    def compute(missing: list[tuple[Photo, View]]) -> Iterator[NDArray[np.float16]]:
        # One stream of patches keeps the batches full, however few lesions each photo has.
        stream = chain.from_iterable(runtime.ahead(patches, by_photo(missing)))
        embeddings = encoder.load(runtime).embed(stream)
        for photo, _ in missing:
            rows = list(islice(embeddings, len(chosen[photo])))
            yield np.array(rows, np.float16).reshape(-1, encoder.width)

    items = [
        (photo_key(photo.sha256, astuple(view), boxes[:, :4].tolist()), (photo, view))
        for photo, boxes in chosen.items()
        for view in views[photo]
    ]
    embeddings = cached(cache, "lesions", encoder.recipe, ArraySegments(), items, compute)
    for photo, boxes in chosen.items():
        geometry = [view.geometry(boxes, photo.width, photo.height) for view in views[photo]]
        yield {
            "embedding": _padded([next(embeddings) for _ in views[photo]], max_lesions),
            "geometry": _padded(geometry, max_lesions),
            "count": np.asarray(len(found[photo]), np.int32),
            "lesion_size": np.asarray(typical_side(found[photo]), np.float32),
        }


def _padded(views: list[NDArray[Any]], length: int) -> NDArray[Any]:
    """(views, lesions, width), with zeros after the last lesion."""
    return np.pad(np.stack(views), [(0, 0), (0, length - len(views[0])), (0, 0)])
