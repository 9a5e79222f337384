"""One Ultralytics training, which picks up from its last epoch if it was stopped."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from acnegrade.detectors.yolo.library import open_model
from acnegrade.detectors.yolo.resuming import can_resume, keep, restore
from acnegrade.detectors.yolo.spec import Yolo
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime, memory_format
from acnegrade.store.atomic import atomic_write

log = logging.getLogger(__name__)

# Colour is what tells a lesion from a mole, and size is evidence too, so both vary less than usual.
AUGMENTATION = {"hsv_h": 0.01, "hsv_s": 0.3, "hsv_v": 0.3, "scale": 0.2}


def fit(spec: Yolo, first: Path, data: Path, folder: Path, runtime: Runtime) -> Path:
    """Train in `folder`, and return the checkpoint of the last epoch."""
    device = runtime.torch_device()
    settings = spec.training
    dtype = runtime.dtype(settings.precision)
    last, saved = folder / "weights/last.pt", folder / "resume.pt"
    resume = can_resume(saved)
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
            restore(trainer, folder)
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
                keep(trainer, folder)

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
