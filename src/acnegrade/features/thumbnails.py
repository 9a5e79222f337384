"""An embedding of each photo's thumbnail, which no flip or quarter turn changes."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.photos import Photo, read_photos, resized
from acnegrade.features.encoder import StoredEncoder
from acnegrade.jobs import EncoderJob
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import write_arrays
from acnegrade.store.cache import ArraySegments, cached

POSES = [(mirror, turns) for mirror in (1, -1) for turns in range(4)]


def embed_thumbnails(
    job: EncoderJob, runtime: Runtime, photos: Path, weights: Path, out: Path
) -> None:
    write_thumbnails(job, runtime, read_photos(photos), weights, out)


def write_thumbnails(
    job: EncoderJob, runtime: Runtime, cohort: Sequence[Photo], weights: Path, out: Path
) -> None:
    encoder = StoredEncoder.on(runtime, weights, job.size, job.precision)

    def compute(missing: list[Photo]) -> Iterator[NDArray[np.float16]]:
        small = runtime.prefetch(lambda photo: resized(photo.pixels(), job.size, job.size), missing)
        posed = (np.rot90(image[:, ::mirror], turns) for image in small for mirror, turns in POSES)
        embeddings = encoder.load(runtime).embed(posed)
        for _ in missing:
            poses = np.array(list(islice(embeddings, len(POSES))), np.float32)
            yield np.asarray(poses.mean(axis=0), np.float16)

    items = [(photo.key, photo) for photo in cohort]
    vectors = cached(runtime.cache, "sketches", encoder.recipe, ArraySegments(), items, compute)
    rows = ({"embedding": row} for row in vectors)
    write_arrays(out, "sketches", [photo.photo for photo in cohort], rows)
