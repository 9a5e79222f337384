"""The density stage: train the heads, unless the cache has them, and read every photo.

A photo that the heads could learn from is read by the one head that did not. So what comes
downstream trains on boxes and counts that are as poor as those of new photos.
"""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import typical_side
from acnegrade.cohorts.examples import Annotated, Example, examples_for, inner_folds
from acnegrade.cohorts.inner_folds import SEEN_BY_ALL
from acnegrade.cohorts.photos import read_photos
from acnegrade.config.jobs import DensityJob
from acnegrade.density.fit import Lesson, fit_heads
from acnegrade.density.grids import TokenGrids
from acnegrade.density.maps import boxes_of
from acnegrade.density.reading import evidence_of, load_density_heads
from acnegrade.models.density import DensityHead
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import write_arrays
from acnegrade.store.atomic import published
from acnegrade.store.box_table import write_boxes
from acnegrade.store.cache import cached_model, recipe_folder
from acnegrade.store.heads import save_heads
from acnegrade.store.records import Record
from acnegrade.store.tables import BOX_COLUMNS

LEARNT_FROM = ("train", "validation")


def run_density(
    job: DensityJob,
    photos_table: Path,
    tables: Annotated,
    tokens: Sequence[Mapping[str, Path]],
    runtime: Runtime,
    heads_out: Path,
    density_out: Path,
    boxes_out: Path,
) -> None:
    """`tokens` has each encoder's store of each cohort."""
    photos, examples = read_photos(photos_table), examples_for(job, tables, LEARNT_FROM)
    inner = inner_folds(
        job, tables, LEARNT_FROM, examples, job.density.inner_folds, job.density.seed
    )
    lessons = [
        Lesson(
            (cohort, photo.photo),
            boxes / photo.frame,
            inner.get(photo.photo, SEEN_BY_ALL) if cohort == job.cohort else SEEN_BY_ALL,
        )
        for cohort, photo, boxes in examples
    ]
    budget, device = job.density.memory_gb * 1e9 / len(tokens), runtime.torch_device()
    grids = [TokenGrids(stores, budget, device) for stores in tokens]
    with published(heads_out) as folder:
        folder.mkdir()
        heads = [
            _heads(job, examples, lessons, its_grids, runtime, folder / f"{name}.safetensors")
            for name, its_grids in zip(job.density.encoders, grids, strict=True)
        ]
    boxes: dict[str, list[Record]] = {}
    progress = Progress("density maps", len(photos))

    def rows() -> Iterator[dict[str, NDArray[Any]]]:
        for photo in photos:
            fold = inner.get(photo.photo, SEEN_BY_ALL)
            unseen = [every if fold == SEEN_BY_ALL else [every[fold]] for every in heads]
            found = evidence_of([g.grid((job.cohort, photo.photo), False) for g in grids], unseen)
            placed = boxes_of(found.lesions, found.log_size, job.max_boxes) * photo.frame
            boxes[photo.photo] = [
                dict(zip(BOX_COLUMNS, box, strict=True)) for box in placed.tolist()
            ]
            progress.advance()
            yield {
                "density": found.lesions,
                "count": np.asarray(found.lesions.sum(), np.float32),
                "embedding": found.embedding,
                "lesion_size": np.asarray(typical_side(placed), np.float32),
                "inner_fold": np.asarray(fold, np.int32),
            }

    write_arrays(density_out, "density", [photo.photo for photo in photos], rows())
    write_boxes(boxes_out, {job.source: boxes}, job.source, cap=job.max_boxes)


def _heads(
    job: DensityJob,
    examples: Sequence[Example],
    lessons: Sequence[Lesson],
    grids: TokenGrids,
    runtime: Runtime,
    out: Path,
) -> list[DensityHead]:
    recipe = [
        [
            (job.learns_from.index(e.cohort), e.photo.sha256, e.boxes.tolist(), lesson.inner_fold)
            for e, lesson in zip(examples, lessons, strict=True)
        ],
        [grids.recipes[cohort] for cohort in job.learns_from],
        job.density.model_dump(exclude={"encoders", "memory_gb"}),
    ]

    def train(path: Path) -> None:
        heads = fit_heads(lessons, grids, job.density)
        save_heads(path, dict(enumerate(heads)), job.density.model_dump())

    folder = recipe_folder(runtime.cache, "density", recipe)
    shutil.copyfile(
        cached_model(folder, ".safetensors", [e.photo.sha256 for e in examples], train), out
    )
    return load_density_heads(out, grids.device)
