"""A network as a function on tensors, and the reading of its weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn

from acnegrade.errors import UserError, first_line
from acnegrade.store.heads import load_heads
from acnegrade.store.records import Record

M = TypeVar("M", bound=nn.Module)


@dataclass(frozen=True)
class TorchNetwork:
    """An export traces `forward` on one item, so it must not branch on its inputs' values."""

    forward: Callable[..., Sequence[Tensor]]
    module: nn.Module  # all the weights that `forward` reads
    device: torch.device
    free_axes: tuple[int, ...] = ()  # of the first input, whose lengths differ from call to call
    takes_gradients: bool = False

    def __post_init__(self) -> None:
        self.module.eval().requires_grad_(False)

    def __call__(self, *inputs: NDArray[Any]) -> Iterator[NDArray[Any]]:
        try:
            with torch.enable_grad() if self.takes_gradients else torch.inference_mode():
                outputs = self.forward(*map(self.tensor, inputs))
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from error
        return map(_array, outputs)

    def tensor(self, values: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(np.require(values, requirements=["C", "W"]))
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)


def directional_derivative(
    function: Callable[[Tensor], Tensor], at: Tensor, towards: Tensor
) -> Tensor:
    """Return the gradient of Σ towards · function(at)."""
    at = at.detach().requires_grad_()
    return torch.autograd.grad(function(at), at, towards)[0]


def load_modules(
    path: Path, create: Callable[[dict[str, Tensor], Record], M], device: torch.device
) -> dict[int, M]:
    """Load what `save_heads` wrote. `create` gets a module's state and the file's settings."""
    states, settings = load_heads(path)
    modules = {number: create(state, settings) for number, state in states.items()}
    for number, module in modules.items():
        module.load_state_dict(states[number])
        module.to(device).eval()
    return modules


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Read a file of pretrained weights, without running any pickled code."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        saved = torch.load(path, map_location="cpu", weights_only=True)
        return {name: tensor.clone() for name, tensor in saved.get("state_dict", saved).items()}
    except Exception as error:  # a damaged file can fail in any way while it is parsed
        raise UserError(f"{path}: not a readable file of weights ({first_line(error)}).") from error


def _array(tensor: Tensor) -> NDArray[Any]:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
