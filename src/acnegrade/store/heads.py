"""Trained heads on disk: one safetensors file with every seed's weights and their settings."""

import json
from collections.abc import Mapping
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from acnegrade.config.schema import Settings
from acnegrade.store.atomic import published
from acnegrade.store.records import Record, check_stamp, stamped


def save_heads(path: Path, heads: Mapping[int, nn.Module], job: Settings) -> None:
    tensors = {
        f"{seed}/{name}": tensor.cpu().contiguous()
        for seed, head in heads.items()
        for name, tensor in head.state_dict().items()
    }
    record = stamped("heads", {"job": job.model_dump(mode="json")})
    with published(path) as draft:
        save_file(tensors, draft, metadata={"acnegrade": json.dumps(record)})


def load_heads(path: Path) -> tuple[dict[int, dict[str, Tensor]], Record]:
    """Each seed's state, and the settings of the job that trained them."""
    states: dict[int, dict[str, Tensor]] = {}
    with safe_open(path, "pt") as file:
        record = check_stamp(path, "heads", json.loads(file.metadata()["acnegrade"]))
        for key in file.keys():  # noqa: SIM118 (not a mapping)
            seed, _, name = key.partition("/")
            states.setdefault(int(seed), {})[name] = file.get_tensor(key)
    return states, record["job"]
