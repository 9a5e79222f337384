"""Training YOLO with Ultralytics. A training that was stopped resumes to the same weights.

For that the whole state is saved after each epoch. Ultralytics' own checkpoint has only the
averaged weights, in fp16, and none of the random state.
"""

import logging
import random
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from acnegrade.detectors.model import Example, TrainingSet
from acnegrade.detectors.origin import Origin
from acnegrade.detectors.yolo.dataset import with_guessed_types, write_dataset
from acnegrade.detectors.yolo.detect import TrainedYolo, detect
from acnegrade.detectors.yolo.network import open_model, save_plain
from acnegrade.detectors.yolo.spec import CHECKPOINT_FILE, PLAIN_FILE, Yolo
from acnegrade.errors import first_line
from acnegrade.files import atomic_write, file_sha256
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime, memory_format
from acnegrade.store.cache import cached_model, recipe_folder

log = logging.getLogger(__name__)


# Colour is what tells a lesion from a mole, and size is evidence too, so both vary less than usual.
AUGMENTATION = {"hsv_h": 0.01, "hsv_s": 0.3, "hsv_v": 0.3, "scale": 0.2}


def fit_detector(training: TrainingSet, spec: Yolo, folder: Path, runtime: Runtime) -> Origin:
    """Save weights that saw every example, and for each inner fold some that did not see it."""
    assert training.first_weights is not None
    first, start = training.first_weights / CHECKPOINT_FILE, Origin.read(training.first_weights)
    zooms = {cohort: spec.zoom(size) for cohort, size in training.lesion_sizes.items()}
    types = training.types

    def checkpoint(examples: Sequence[Example]) -> Path:
        """Train on the examples, unless the cache has the result."""
        recipe = [
            sorted((e.photo.sha256, e.boxes.rows.tolist(), zooms[e.cohort] or 0) for e in examples),
            spec.model_dump(include={"image_size", "training"}),
            start.identity,
            types,
            sorted((e.photo.sha256, e.boxes.lesion_type.tolist()) for e in examples if types),
        ]
        bucket = recipe_folder(runtime.cache, "detector", recipe).absolute()
        work = bucket / "unfinished"

        def train(out: Path) -> None:
            runtime.torch_device()  # a missing GPU is told before the data set is written
            data = write_dataset(examples, types, spec, zooms, work / "data")
            shutil.copyfile(_train(spec, first, data, work / "run", runtime), out)

        bucket.mkdir(parents=True, exist_ok=True)
        # Unlike a segment, a training can be resumed, so two jobs with one recipe take turns.
        with FileLock(bucket / "lock"):
            trained = cached_model(bucket, ".pt", [e.photo.sha256 for e in examples], train)
            shutil.rmtree(work, ignore_errors=True)
        return trained

    def all_typed(examples: Sequence[Example]) -> Iterator[Example]:
        """Give the boxes that have no type one, from a first training on the others."""
        typed = (e._replace(boxes=e.boxes[e.boxes.have_type(types)]) for e in examples)
        model = TrainedYolo(checkpoint([e for e in typed if e.boxes]), types, runtime)
        counts = {(label.cohort, label.photo): label.counts for label in training.typed}
        for cohort, photo, boxes, fold in examples:
            if not boxes.have_type(types).all():
                [found] = detect([photo], spec, zooms[cohort], model, runtime)
                boxes = with_guessed_types(boxes, found, types, counts.get((cohort, photo), {}))
            yield Example(cohort, photo, boxes, fold)

    def save(examples: Sequence[Example], into: Path) -> Origin:
        if types and not all(e.boxes.have_type(types).all() for e in examples):
            examples = list(all_typed(examples))
        saved = shutil.copyfile(checkpoint(examples), into / CHECKPOINT_FILE)
        return Origin(start.source, file_sha256(saved))

    origin = save(training.examples, folder)
    save_plain(folder / CHECKPOINT_FILE, folder / PLAIN_FILE)
    for fold in training.inner_folds:
        rest = [example for example in training.examples if example.inner_fold != fold]
        (inner := folder / f"without_{fold}").mkdir()
        save(rest, inner).write(inner, photos=len(rest))
    return origin


def _train(spec: Yolo, first: Path, data: Path, folder: Path, runtime: Runtime) -> Path:
    """Train in `folder`, and return the checkpoint of the last epoch."""
    device = runtime.torch_device()
    settings = spec.training
    dtype = runtime.dtype(settings.precision)
    last, saved = folder / "weights/last.pt", folder / "resume.pt"
    resume = _can_resume(saved)
    model = open_model(saved if resume else first)
    start = next(model.model.parameters()).detach().float().clone()
    if resume:
        log.info("detector: resuming after epoch %d", model.ckpt["epoch"] + 1)

    def on_start(trainer: Any) -> None:
        runtime.torch_device()
        if not torch.equal(next(trainer.model.parameters()).cpu(), start):
            raise RuntimeError("Ultralytics dropped the weights that training was to start from.")
        trainer.model.to(memory_format=memory_format(device))
        if resume:
            _restore_state(trainer, folder)
        if dtype == torch.bfloat16:
            trainer.model.predict = _in_bf16(trainer.model.predict, device)
        steps = (trainer.epochs - trainer.start_epoch) * len(trainer.train_loader)
        progress = Progress("detector training steps", steps)
        trainer.add_callback("on_train_batch_end", lambda _: progress.advance())

    def on_save(trainer: Any) -> None:
        losses = trainer.label_loss_items(trainer.tloss)
        log.info("detector: epoch %d of %d, %s", trainer.epoch + 1, trainer.epochs, losses)
        if trainer.epoch + 1 < trainer.epochs:
            with atomic_write(saved) as draft:  # a kill can leave half of last.pt
                shutil.copyfile(last, draft)
                save_state(trainer, folder)

    model.add_callback("on_train_start", on_start)
    model.add_callback("on_model_save", on_save)
    model.train(
        data=str(data),
        project=str(folder.parent),
        name=folder.name,
        save_dir=str(folder),
        exist_ok=True,
        resume=resume,
        device=device.type,
        workers=runtime.threads,
        amp=False,  # or a GPU would train in fp16
        imgsz=settings.tile or spec.image_size,
        epochs=settings.epochs,
        batch=settings.batch,
        nbs=settings.batch,
        seed=settings.seed,
        optimizer="AdamW",
        lr0=settings.learning_rate,
        cos_lr=True,
        warmup_epochs=settings.epochs / 20,
        warmup_bias_lr=0.0,
        mosaic=settings.mosaic,
        close_mosaic=settings.epochs // 10,
        val=False,
        patience=0,
        plots=False,
        **AUGMENTATION,
    )
    return last


def _can_resume(checkpoint: Path) -> bool:
    if not checkpoint.exists():
        return False
    try:
        saved = open_model(checkpoint).ckpt
        _read_state(checkpoint.parent, saved["epoch"] + 1)
    except Exception as error:  # a damaged file can fail in any way while it is parsed
        log.warning("detector: cannot resume, and starts again: %s", first_line(error))
        return False
    # In a project that was moved, some versions would go on writing to the old folder.
    return bool(saved["train_args"]["save_dir"] == str(checkpoint.parent))


def save_state(trainer: Any, folder: Path) -> None:
    name, keys, *rest = np.random.get_state()  # noqa: NPY002 (Ultralytics draws from this one)
    state: dict[str, Any] = {
        "parts": {name: part.state_dict() for name, part in _parts(trainer).items()},
        "random": [
            random.getstate(),
            (name, np.asarray(keys).tolist(), *rest),
            torch.get_rng_state(),
        ],
    }
    # Some versions set the rates to NumPy's numbers, which `weights_only` refuses to load.
    for group in state["parts"]["optimiser"]["param_groups"]:
        group.update({k: v.item() for k, v in group.items() if isinstance(v, np.generic)})
    with atomic_write(folder / f"state-{trainer.epoch + 1}.pt") as draft, draft.open("wb") as file:
        torch.save(state, file)
    (folder / f"state-{trainer.epoch - 1}.pt").unlink(missing_ok=True)


def _restore_state(trainer: Any, folder: Path) -> None:
    state = _read_state(folder, trainer.start_epoch)
    for name, part in _parts(trainer).items():
        part.load_state_dict(state["parts"][name])
    loader = trainer.train_loader
    if not loader.num_workers:  # a GPU's workers draw ahead, so their order cannot be had again
        if loader.iterator is None:
            loader.iterator = loader._get_iterator()
        for _ in range(trainer.start_epoch * len(loader)):
            loader.iterator._next_index()
    of_python, of_numpy, of_torch = state["random"]
    random.setstate(of_python)
    np.random.set_state(of_numpy)  # noqa: NPY002
    torch.set_rng_state(of_torch)


def _read_state(folder: Path, epoch: int) -> Any:
    return torch.load(folder / f"state-{epoch}.pt", "cpu", weights_only=True)


def _parts(trainer: Any) -> dict[str, Any]:
    return {"model": trainer.model, "average": trainer.ema.ema, "optimiser": trainer.optimizer}


def _in_bf16(predict: Callable[..., Any], device: torch.device) -> Callable[..., Any]:
    """The network runs in bf16. Its loss stays in fp32, since bf16 is too coarse for corners."""

    def wrapped(*arguments: Any, **options: Any) -> Any:
        with torch.autocast(device.type, torch.bfloat16):
            return _as_fp32(predict(*arguments, **options))

    return wrapped


def _as_fp32(output: Any) -> Any:
    if isinstance(output, dict):
        return {name: _as_fp32(value) for name, value in output.items()}
    if isinstance(output, list | tuple):
        return type(output)(map(_as_fp32, output))
    return output.float() if isinstance(output, torch.Tensor) else output
