"""The state that lets a resumed training end with the very weights of an undisturbed one.

Ultralytics' own checkpoint has only the averaged weights, in fp16, and none of the random state.
"""

import logging
import random
from pathlib import Path
from typing import Any

import numpy as np
import torch

from acnegrade.detectors.yolo.library import open_model
from acnegrade.errors import first_line
from acnegrade.store.atomic import atomic_write

log = logging.getLogger(__name__)


def can_resume(checkpoint: Path) -> bool:
    if not checkpoint.exists():
        return False
    try:
        saved = open_model(checkpoint).ckpt
        _state(checkpoint.parent, saved["epoch"] + 1)
    except Exception as error:  # a damaged file can fail in any way while it is parsed
        log.warning("detector: cannot resume, and starts again: %s", first_line(error))
        return False
    # In a project that was moved, some versions would go on writing to the old folder.
    return bool(saved["train_args"]["save_dir"] == str(checkpoint.parent))


def keep(trainer: Any, folder: Path) -> None:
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


def restore(trainer: Any, folder: Path) -> None:
    state = _state(folder, trainer.start_epoch)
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


def _state(folder: Path, epoch: int) -> Any:
    return torch.load(folder / f"state-{epoch}.pt", "cpu", weights_only=True)


def _parts(trainer: Any) -> dict[str, Any]:
    return {"model": trainer.model, "average": trainer.ema.ema, "optimiser": trainer.optimizer}
