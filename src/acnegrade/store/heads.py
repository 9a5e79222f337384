"""Trained heads on disk: one safetensors file with every seed's weights and their settings."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import safe_open

from acnegrade.files import atomic_write
from acnegrade.store.records import Record, check_format, with_format

if TYPE_CHECKING:
    from torch import nn


def save_heads(path: Path, heads: Mapping[int, "nn.Module"], settings: Record) -> None:
    from safetensors.torch import save

    tensors = {
        f"{seed}/{name}": tensor.cpu().contiguous()
        for seed, head in heads.items()
        for name, tensor in head.state_dict().items()
    }
    record = with_format("heads", {"job": settings})
    with atomic_write(path) as draft:
        draft.write_bytes(save(tensors, metadata={"acnegrade": json.dumps(record)}))


def load_heads(path: Path, framework: str = "pt") -> tuple[dict[int, dict[str, Any]], Record]:
    """Load each seed's state, in rising order, and the settings that they were saved with. With
    the framework "np", the tensors are NumPy's."""
    states: dict[int, dict[str, Any]] = {}
    with safe_open(path, framework) as file:
        for key in file.keys():  # noqa: SIM118 (not a mapping)
            seed, _, name = key.partition("/")
            states.setdefault(int(seed), {})[name] = file.get_tensor(key)
    return dict(sorted(states.items())), settings_of(path)


def settings_of(path: Path) -> Record:
    """Read the settings that heads were saved with. It needs no torch, and works in an export."""
    with safe_open(path, "np") as file:
        record = check_format(path, "heads", json.loads(file.metadata()["acnegrade"]))
    return dict(record["job"])
