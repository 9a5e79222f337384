"""The lesions stage: each photo's most confident boxes, as patch embeddings and geometry."""

from collections.abc import Iterator
from dataclasses import astuple
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes, ranked
from acnegrade.cohorts.photos import Photo, read_photos, with_pixels
from acnegrade.config.jobs import LesionsJob
from acnegrade.features.stored_encoder import StoredEncoder
from acnegrade.features.views import View, views_of
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import write_arrays
from acnegrade.store.box_table import read_boxes
from acnegrade.store.cache import Shelf, photo_key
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
    photos = [photo for photo in read_photos(photos_table) if photo.photo in boxes.by_photo]
    found = {photo: ranked(boxes.by_photo[photo.photo], job.confidence) for photo in photos}
    chosen = {photo: found[photo][: job.max_lesions] for photo in photos}
    views = {photo: views_of(photo.sha256, job.augmentation) for photo in photos}
    encoder = StoredEncoder(weights, job.size, job.precision)

    def compute(missing: list[tuple[Photo, View]]) -> Iterator[NDArray[np.float16]]:
        # One stream of patches keeps the batches full, however few lesions each photo has.
        patches = (
            view.patch(pixels, box, job.size)
            for photo, pixels, view in with_pixels(missing)
            for box in chosen[photo]
        )
        embeddings = encoder.load(runtime).embed(patches)
        for photo, _ in missing:
            rows = list(islice(embeddings, len(chosen[photo])))
            yield np.array(rows, np.float16).reshape(-1, encoder.width)

    items = [(photo, view) for photo in photos for view in views[photo]]
    keys = [_key(photo, view, chosen[photo]) for photo, view in items]
    shelf = Shelf(runtime.cache, "lesions", encoder.recipe, ArraySegments())
    shelf.fill(dict(zip(keys, items, strict=True)), compute)

    embeddings = shelf.read(keys)

    def row(photo: Photo) -> dict[str, NDArray[Any]]:
        geometry = [
            view.geometry(chosen[photo], photo.width, photo.height) for view in views[photo]
        ]
        return {
            "embedding": _padded([next(embeddings) for _ in views[photo]], job.max_lesions),
            "geometry": _padded(geometry, job.max_lesions),
            "count": np.asarray(len(found[photo]), np.int32),
        }

    ids = [photo.photo for photo in photos]
    write_arrays(out, "lesions", ids, map(row, photos), encoder=encoder.recipe, cap=boxes.cap)


def _key(photo: Photo, view: View, boxes: Boxes) -> str:
    return photo_key(photo.sha256, astuple(view), boxes[:, :4].tolist())


def _padded(views: list[NDArray[Any]], length: int) -> NDArray[Any]:
    """(views, lesions, width), with zeros after the last lesion."""
    return np.pad(np.stack(views), [(0, 0), (0, length - len(views[0])), (0, 0)])
