"""The detector stage: train on one fold's training photos, unless the cache has the result."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from acnegrade.cohorts.examples import Annotated, Example, examples_for, inner_folds
from acnegrade.config.jobs import DetectorJob
from acnegrade.detection.dataset import write_dataset
from acnegrade.detection.plain_weights import save_plain
from acnegrade.detection.stored_detector import (
    CHECKPOINT_FILE,
    inner_detector,
    origin_of,
    store_detector,
)
from acnegrade.files import file_sha256
from acnegrade.runtime import Runtime
from acnegrade.store.atomic import published
from acnegrade.store.cache import cached_model, recipe_folder

LEARNT_FROM = ("train",)


def train_detector(
    job: DetectorJob, tables: Annotated, first: Path, runtime: Runtime, out: Path
) -> None:
    """With inner folds, each also gets a detector that has not seen it."""
    examples = examples_for(job, tables, LEARNT_FROM)
    inner = inner_folds(job, tables, LEARNT_FROM, examples, job.inner_folds, job.training.seed)

    def store(lessons: Sequence[Example], folder: Path, **facts: object) -> None:
        trained = _trained(job, lessons, first, runtime)
        source, identity = origin_of(first)["source"], file_sha256(trained)
        store_detector(folder, trained, source, identity, photos=len(lessons), **facts)

    with published(out) as draft:
        store(examples, draft, inner_folds=inner)
        save_plain(draft)
        for fold in sorted(set(inner.values())):
            rest = [e for e in examples if e.cohort != job.cohort or inner[e.photo.photo] != fold]
            store(rest, inner_detector(draft, fold))


def _trained(job: DetectorJob, examples: Sequence[Example], first: Path, runtime: Runtime) -> Path:
    recipe = [
        sorted((e.photo.sha256, e.boxes.tolist(), job.zooms[e.cohort] or 0) for e in examples),
        job.model_dump(include={"image_size", "training"}),
        origin_of(first)["identity"],
    ]
    entry = recipe_folder(runtime.cache, "detector", recipe).absolute()
    work = entry / "unfinished"

    def train(out: Path) -> None:
        from acnegrade.detection.fit import fit

        runtime.torch_device()  # a missing GPU is told before the data set is written
        data = write_dataset(examples, job, work / "data")
        shutil.copyfile(fit(job, first / CHECKPOINT_FILE, data, work / "run", runtime), out)

    entry.mkdir(parents=True, exist_ok=True)
    # Unlike a segment, a training can be resumed, so two jobs with one recipe take turns.
    with FileLock(entry / "lock"):
        trained = cached_model(entry, ".pt", [e.photo.sha256 for e in examples], train)
        shutil.rmtree(work, ignore_errors=True)
    return trained
