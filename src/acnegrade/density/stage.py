"""The density stage: train the heads, unless the cache has them, and read every photo.

A photo that the heads could learn from is read by the one head that did not. So what comes
downstream trains on boxes and counts that are as poor as those of new photos.
"""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.examples import Annotated, Example, examples_for
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.config.jobs import DensityJob
from acnegrade.density.fit import SEEN_BY_ALL, Lesson, fit_heads
from acnegrade.density.grids import TokenGrids
from acnegrade.density.maps import boxes_of
from acnegrade.density.reading import evidence_of
from acnegrade.errors import UserError
from acnegrade.files import seed_from
from acnegrade.models.density import DensityHead
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import write_arrays
from acnegrade.store.atomic import published
from acnegrade.store.box_table import write_boxes
from acnegrade.store.cache import recipe_folder
from acnegrade.store.heads import load_heads, save_heads
from acnegrade.store.records import Record
from acnegrade.store.tables import BOX_COLUMNS, read_table

LEARNT_FROM = ("train", "validation")

log = logging.getLogger(__name__)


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
    inner = inner_folds(job, tables.splits, photos, examples)
    lessons = [
        Lesson(
            (cohort, photo.photo),
            boxes / _frame(photo),
            inner.get(photo.photo, SEEN_BY_ALL) if cohort == job.cohort else SEEN_BY_ALL,
        )
        for cohort, photo, boxes in examples
    ]
    with_lesions = {lesson.inner_fold for lesson in lessons if len(lesson.boxes)}
    if len(with_lesions) == 1 and SEEN_BY_ALL not in with_lesions:
        raise UserError(
            f"The detector `{job.source}` needs lesions boxed on two or more subjects that fold "
            f"{job.fold} trains on."
        )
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
            placed = boxes_of(found.lesions, found.log_size, job.max_boxes) * _frame(photo)
            boxes[photo.photo] = [
                dict(zip(BOX_COLUMNS, box, strict=True)) for box in placed.tolist()
            ]
            progress.advance()
            yield {
                "density": found.lesions,
                "count": np.asarray(found.lesions.sum(), np.float32),
                "inner_fold": np.asarray(fold, np.int32),
            }

    write_arrays(density_out, "density", [photo.photo for photo in photos], rows())
    write_boxes(boxes_out, {job.source: boxes}, job.source, cap=job.max_boxes)


def inner_folds(
    job: DensityJob, splits: Path | None, photos: Sequence[Photo], examples: Sequence[Example]
) -> dict[str, int]:
    """The inner fold of each photo that may be learnt from. Groups are dealt out whole, those with
    boxes first, so that few boxes are spread over all folds."""
    if splits is None or job.density.inner_folds == 1:
        return {}
    groups: dict[str, list[str]] = {}
    for row in read_table(splits, "splits"):
        if row["fold"] == job.fold and row["split"] in LEARNT_FROM:
            groups.setdefault(row["group"], []).append(row["photo"])
    hashes = {photo.photo: photo.sha256 for photo in photos}
    annotated = {example.photo.photo for example in examples if example.cohort == job.cohort}

    def lot(group: list[str]) -> tuple[bool, int]:
        return annotated.isdisjoint(group), seed_from(
            job.density.seed, min(map(hashes.__getitem__, group))
        )

    dealt = enumerate(sorted(groups.values(), key=lot))
    return {photo: turn % job.density.inner_folds for turn, group in dealt for photo in group}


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
    cached = recipe_folder(runtime.cache, "density", recipe) / "heads.safetensors"
    missing = not cached.exists()
    if missing:
        save_heads(cached, dict(enumerate(fit_heads(lessons, grids, job.density))), job.density)
    log.info("density: computed %d of %d photos", len(lessons) * missing, len(lessons))
    shutil.copyfile(cached, out)
    return [head.to(grids.device) for head in load_density_heads(out)]


def load_density_heads(path: Path) -> list[DensityHead]:
    states, settings = load_heads(path)
    heads = []
    for _, state in sorted(states.items()):
        heads.append(DensityHead(state["mean"], state["spread"], 1, settings["width"]).eval())
        heads[-1].load_state_dict(state)
    return heads


def _frame(photo: Photo) -> NDArray[np.float32]:
    return np.array([photo.width, photo.height] * 2 + [1], np.float32)
