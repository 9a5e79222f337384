"""The state that lets a resumed training end with the very weights of an undisturbed one.

Ultralytics' own checkpoint has only the averaged weights, in fp16, and none of the random state.
"""

import random
from pathlib import Path
from typing import Any

import numpy as np
import torch

from acnegrade.store.atomic import published


def keep(trainer: Any, folder: Path) -> None:
    name, keys, *rest = np.random.get_state()  # noqa: NPY002 (Ultralytics draws from this one)
    state = {
        "parts": {name: part.state_dict() for name, part in _parts(trainer).items()},
        "random": [
            random.getstate(),
            (name, np.asarray(keys).tolist(), *rest),
            torch.get_rng_state(),
        ],
    }
    with published(folder / f"state-{trainer.epoch + 1}.pt") as draft, draft.open("wb") as file:
        torch.save(state, file)
    (folder / f"state-{trainer.epoch - 1}.pt").unlink(missing_ok=True)


def restore(trainer: Any, folder: Path) -> None:
    state = torch.load(folder / f"state-{trainer.start_epoch}.pt", "cpu", weights_only=True)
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


def _parts(trainer: Any) -> dict[str, Any]:
    return {"model": trainer.model, "average": trainer.ema.ema, "optimiser": trainer.optimizer}
