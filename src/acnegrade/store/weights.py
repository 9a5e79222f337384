"""Reading tensors from a file of pretrained weights."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from acnegrade.errors import UserError, first_line


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        saved = torch.load(path, map_location="cpu", weights_only=True)
        return {name: tensor.clone() for name, tensor in saved.get("state_dict", saved).items()}
    except Exception as error:  # a damaged file can fail in any way while it is parsed
        raise UserError(f"{path}: not a readable file of weights ({first_line(error)}).") from error
