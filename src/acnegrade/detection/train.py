"""The detector stage: train on one fold's training photos, unless the cache has the result."""

import logging
import shutil
from pathlib import Path

from filelock import FileLock

from acnegrade.boxes import ranked
from acnegrade.cohorts.photos import read_photos
from acnegrade.config.jobs import DetectorJob
from acnegrade.detection.dataset import write_dataset
from acnegrade.detection.stored_detector import CHECKPOINT_FILE, origin_of, store_detector
from acnegrade.errors import UserError
from acnegrade.files import file_sha256
from acnegrade.runtime import Runtime
from acnegrade.store.atomic import published
from acnegrade.store.box_table import read_boxes
from acnegrade.store.cache import recipe_folder
from acnegrade.store.tables import read_splits

log = logging.getLogger(__name__)


def train_detector(
    job: DetectorJob,
    photos_table: Path,
    splits_table: Path,
    boxes_table: Path,
    first: Path,
    runtime: Runtime,
    out: Path,
) -> None:
    splits = read_splits(splits_table, job.fold)
    boxes = read_boxes(boxes_table).by_photo
    examples = [
        (photo, ranked(boxes[photo.photo], 0))
        for photo in sorted(read_photos(photos_table), key=lambda photo: photo.sha256)
        if splits.get(photo.photo) == "train" and photo.photo in boxes
    ]
    if not any(len(lesions) for _, lesions in examples):
        raise UserError(f"No training photo of fold {job.fold} has a box to train a detector on.")

    origin = origin_of(first)
    recipe = [
        sorted((photo.sha256, lesions.tolist()) for photo, lesions in examples),
        job.model_dump(exclude={"fold"}),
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
