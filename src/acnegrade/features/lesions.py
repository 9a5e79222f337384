"""The lesions stage: each photo's most confident boxes, as patch embeddings and geometry."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo, Pixels, by_photo, read_photos
from acnegrade.features.augmentation import View, draw_views
from acnegrade.features.encoder import StoredEncoder
from acnegrade.jobs import PatchesJob
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import write_arrays
from acnegrade.store.cache import ArraySegments, Cache, cached, photo_key
from acnegrade.store.tables import read_boxes, read_facts


def embed_lesions(
    job: PatchesJob, runtime: Runtime, photos: Path, boxes: Path, weights: Path, out: Path
) -> None:
    by_photo = read_boxes(boxes, job.rater)
    chosen = runtime.share_of([photo for photo in read_photos(photos) if photo.photo in by_photo])
    found = {photo: by_photo[photo.photo].ranked(job.confidence) for photo in chosen}
    views = {photo: draw_views(photo.sha256, job.augmentation) for photo in chosen}
    encoder = StoredEncoder.on(runtime, weights, job.size, job.precision)
    rows = lesion_sets(found, views, job.max_lesions, encoder, runtime, runtime.cache)
    ids, cap = [photo.photo for photo in chosen], read_facts(boxes, "boxes")["cap"]
    write_arrays(out, "lesions", ids, rows, encoder=encoder.recipe, cap=cap)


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
        pixels, corners = photo.pixels(), chosen[photo].corners
        return [view.patch(pixels, box, encoder.size) for view in its_views for box in corners]

    def compute(missing: list[tuple[Photo, View]]) -> Iterator[NDArray[np.float16]]:
        # One stream of patches keeps the batches full, however few lesions each photo has.
        stream = chain.from_iterable(runtime.prefetch(patches, by_photo(missing)))
        embeddings = encoder.load(runtime).embed(stream)
        for photo, _ in missing:
            rows = list(islice(embeddings, len(chosen[photo])))
            yield np.array(rows, np.float16).reshape(-1, encoder.width)

    items = [
        (photo_key(photo.key, astuple(view), boxes.corners.tolist()), (photo, view))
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
            "lesion_size": np.asarray(found[photo].typical_side, np.float32),
        }


def _padded(views: list[NDArray[Any]], length: int) -> NDArray[Any]:
    """(views, lesions, width), with zeros after the last lesion."""
    return np.pad(np.stack(views), [(0, 0), (0, length - len(views[0])), (0, 0)])
