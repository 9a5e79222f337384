"""The detector stage: train on one fold's training photos, unless the cache has the result."""

import logging
import shutil
from pathlib import Path

from filelock import FileLock

from acnegrade.cohorts.examples import Annotated, examples_for
from acnegrade.config.jobs import DetectorJob
from acnegrade.detection.dataset import write_dataset
from acnegrade.detection.stored_detector import CHECKPOINT_FILE, origin_of, store_detector
from acnegrade.files import file_sha256
from acnegrade.runtime import Runtime
from acnegrade.store.atomic import published
from acnegrade.store.cache import recipe_folder

log = logging.getLogger(__name__)


def train_detector(
    job: DetectorJob, tables: Annotated, first: Path, runtime: Runtime, out: Path
) -> None:
    examples = examples_for(job, tables, ["train"])
    origin = origin_of(first)
    recipe = [
        sorted((e.photo.sha256, e.boxes.tolist(), job.zooms[e.cohort] or 0) for e in examples),
        job.model_dump(include={"image_size", "training"}),
        origin["identity"],
    ]
    entry = recipe_folder(runtime.cache, "detector", recipe).absolute()
    trained, work = entry / CHECKPOINT_FILE, entry / "unfinished"
    entry.mkdir(parents=True, exist_ok=True)
    # Unlike a segment, a training can be resumed, so two jobs with one recipe take turns.
    with FileLock(entry / "lock"):
        missing = not trained.exists()
        if missing:
            from acnegrade.detection.fit import fit

            runtime.torch_device()  # a missing GPU is told before the data set is written
            data = write_dataset(examples, job, work / "data")
            checkpoint = fit(job, first / CHECKPOINT_FILE, data, work / "run", runtime)
            with published(trained) as draft:
                shutil.copyfile(checkpoint, draft)
        shutil.rmtree(work, ignore_errors=True)
    log.info("detector: computed %d of %d photos", len(examples) * missing, len(examples))
    store_detector(out, trained, origin["source"], file_sha256(trained), photos=len(examples))
