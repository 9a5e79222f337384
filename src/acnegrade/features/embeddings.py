"""The stages that embed images: masked faces, the patches in lesions' boxes, and thumbnails."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo, Pixels, by_photo, read_photos, resized
from acnegrade.features.augmentation import View, draw_views
from acnegrade.features.encoder import StoredEncoder
from acnegrade.features.masks import Alpha, masked
from acnegrade.jobs import FacesJob, PatchesJob
from acnegrade.runtime import Runtime
from acnegrade.schema import Encoding
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.cache import ArraySegments, Cache, cached, photo_key
from acnegrade.store.records import Record
from acnegrade.store.tables import read_boxes, read_facts

POSES = [(mirror, turns) for mirror in (1, -1) for turns in range(4)]


def embed_faces(
    job: FacesJob, runtime: Runtime, photos: Path, masks: Path, weights: Path, out: Path
) -> None:
    """Store an embedding for each view of each masked photo."""
    chosen, stored = runtime.shard_items(read_photos(photos)), Arrays(masks, "masks")
    recipe = stored.facts["recipe"]
    encoder = StoredEncoder(weights, job.size, job.precision, runtime)
    items = [(p, view) for p in chosen for view in draw_views(p.sha256, job.augmentation)]
    embeddings = face_embeddings(
        items, lambda photo: stored.one("mask", photo.photo), recipe, encoder, runtime.cache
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
    get_mask: Callable[[Photo], Alpha],
    mask_recipe: Record,
    encoder: StoredEncoder,
    cache: Cache,
) -> Iterator[NDArray[np.float16]]:
    def images(item: tuple[Photo, list[View]]) -> list[Pixels]:
        photo, views = item
        pixels, mask = photo.pixels(mask_recipe["max_side"]), get_mask(photo)
        return [face_image(pixels, mask, v, mask_recipe["background"], encoder.size) for v in views]

    def compute(missing: list[tuple[Photo, View]]) -> Iterator[NDArray[np.float16]]:
        prepared = encoder.runtime.prefetch(images, by_photo(missing))
        return encoder.embed(chain.from_iterable(prepared))

    keyed = [(photo_key(photo.sha256, astuple(view)), (photo, view)) for photo, view in items]
    return cached(cache, "faces", [encoder.recipe, mask_recipe], ArraySegments(), keyed, compute)


def face_image(pixels: Pixels, mask: Alpha, view: View, background: int, size: int) -> Pixels:
    """Return what the encoder sees: the whole photo's skin, with no crop."""
    skin = masked(view.relit(pixels), mask, background)
    return resized(view.moved(skin, background), size, size)


def embed_lesions(
    job: PatchesJob, runtime: Runtime, photos: Path, boxes: Path, weights: Path, out: Path
) -> None:
    """Store each photo's most confident boxes, as patch embeddings and geometry."""
    stored = read_boxes(boxes, job.rater)
    chosen = runtime.shard_items([photo for photo in read_photos(photos) if photo.photo in stored])
    found = {photo: stored[photo.photo].ranked(job.confidence) for photo in chosen}
    views = {photo: draw_views(photo.sha256, job.augmentation) for photo in chosen}
    encoder = StoredEncoder(weights, job.size, job.precision, runtime)
    rows = lesion_sets(found, views, job.max_lesions, encoder, runtime.cache)
    ids, cap = [photo.photo for photo in chosen], read_facts(boxes, "boxes")["cap"]
    write_arrays(out, "lesions", ids, rows, encoder=encoder.recipe, cap=cap)


def lesion_sets(
    found: Mapping[Photo, Boxes],
    views: Mapping[Photo, list[View]],
    max_lesions: int,
    encoder: StoredEncoder,
    cache: Cache,
) -> Iterator[dict[str, NDArray[Any]]]:
    """Yield a row of the lesions store for each photo. Its boxes come most confident first."""
    chosen = {photo: boxes[:max_lesions] for photo, boxes in found.items()}

    def patches(item: tuple[Photo, list[View]]) -> list[list[Pixels]]:
        photo, wanted = item
        if not len(corners := chosen[photo].corners):
            return [[] for _ in wanted]
        pixels = photo.pixels()
        return [[view.patch(pixels, box, encoder.size) for box in corners] for view in wanted]

    def compute(missing: list[tuple[Photo, View]]) -> Iterator[NDArray[np.float16]]:
        prepared = encoder.runtime.prefetch(patches, by_photo(missing))
        return encoder.embed_groups(chain.from_iterable(prepared))

    def padded(by_view: list[NDArray[Any]]) -> NDArray[Any]:
        return np.pad(np.stack(by_view), [(0, 0), (0, max_lesions - len(by_view[0])), (0, 0)])

    items = [
        (photo_key(photo.sha256, astuple(view), boxes.corners.tolist()), (photo, view))
        for photo, boxes in chosen.items()
        for view in views[photo]
    ]
    embeddings = cached(cache, "lesions", encoder.recipe, ArraySegments(), items, compute)
    for photo, boxes in chosen.items():
        yield {
            "embedding": padded([next(embeddings) for _ in views[photo]]),
            "geometry": padded(
                [v.geometry(boxes, photo.width, photo.height) for v in views[photo]]
            ),
            "count": np.asarray(len(found[photo]), np.int32),
            "lesion_size": np.asarray(found[photo].typical_side, np.float32),
        }


def embed_thumbnails(
    job: Encoding, runtime: Runtime, photos: Path, weights: Path, out: Path
) -> None:
    write_thumbnails(job, runtime, read_photos(photos), weights, out)


def write_thumbnails(
    job: Encoding, runtime: Runtime, cohort: Sequence[Photo], weights: Path, out: Path
) -> None:
    """Store an embedding of each photo's thumbnail, which no flip or quarter turn changes."""
    encoder = StoredEncoder(weights, job.size, job.precision, runtime)

    def poses(photo: Photo) -> list[Pixels]:
        small = resized(photo.pixels(), job.size, job.size)
        return [np.rot90(small[:, ::mirror], turns) for mirror, turns in POSES]

    def compute(missing: list[Photo]) -> Iterator[NDArray[np.float16]]:
        for by_pose in encoder.embed_groups(runtime.prefetch(poses, missing)):
            yield by_pose.astype(np.float32).mean(axis=0).astype(np.float16)

    items = [(photo.sha256, photo) for photo in cohort]
    vectors = cached(runtime.cache, "sketches", encoder.recipe, ArraySegments(), items, compute)
    rows = ({"embedding": row} for row in vectors)
    write_arrays(out, "sketches", [photo.photo for photo in cohort], rows)
