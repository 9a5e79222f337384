"""Writing a torch network as an ONNX file, in full precision or with 8-bit linear layers."""

import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto
from safetensors import safe_open
from safetensors.numpy import save
from torch import Tensor, nn
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel

from acnegrade.files import file_sha256
from acnegrade.networks.in_onnx import INPUT_NAMES, OnnxNetwork, weights_beside
from acnegrade.networks.in_torch import TorchNetwork
from acnegrade.networks.network import EXPORTED_FROM

OPSET = 20
# Weights get seven bits. With eight, sums overflow on processors that lack VNNI.
LARGEST_WEIGHT = 63
TINY = 1e-12


@dataclass(frozen=True)
class TracedNetwork(TorchNetwork):
    """Torch writes it as ONNX at its first call, and ONNX Runtime runs it."""

    threads: int = 1
    _running: list[OnnxNetwork] = field(default_factory=list)

    def __call__(self, *inputs: NDArray[Any]) -> Iterator[NDArray[Any]]:
        if not self._running:
            with tempfile.TemporaryDirectory() as scratch:
                graph = Path(scratch, "int8.onnx")
                write_graph(self, [tensor[:1] for tensor in inputs], graph)
                self._running.append(OnnxNetwork(graph, self.threads))
        return self._running[0](*inputs)


def write_graph(network: TorchNetwork, example: Sequence[NDArray[Any]], graph: Path) -> None:
    """The weights go into a file of their own, which loads faster and may exceed 2 GB."""
    inputs, module = tuple(map(network.tensor, example)), _Traced(network.forward, network.module)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of each size that a trace fixes
        # Torch's newer exporter takes seventeen times as long, and needs another library.
        torch.onnx.export(
            _with_gradients_spelt_out(module, inputs) if network.takes_gradients else module,
            inputs,
            traced := f"{scratch}/traced.onnx",
            input_names=INPUT_NAMES[: len(inputs)],
            dynamic_axes={INPUT_NAMES[0]: list(network.free_axes)} if network.free_axes else None,
            opset_version=OPSET,
            dynamo=False,
        )
        data = weights_beside(graph)
        onnx.save(onnx.load(traced), graph, save_as_external_data=True, location=data.name)
    if data.exists():
        shutil.copymode(graph, data)  # or only its owner could read it


def empty_weights(path: Path) -> None:
    """Leave a file's metadata, and the hash by which caches tell it from others. An encoder's is
    not copied into an export in the first place."""
    metadata = {EXPORTED_FROM: ""}
    if path.exists():
        with safe_open(path, "np") as file:
            metadata = {**(file.metadata() or {}), EXPORTED_FROM: file_sha256(path)}
    path.write_bytes(save({}, metadata=metadata))


class _Traced(nn.Module):
    def __init__(self, function: Callable[..., Sequence[Tensor]], module: nn.Module) -> None:
        super().__init__()
        self.function, self.module = function, module
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.function(*inputs))


def _with_gradients_spelt_out(module: nn.Module, inputs: Sequence[Tensor]) -> nn.Module:
    """ONNX has no autograd, so the backward pass is recorded as plain arithmetic."""
    aten = torch.ops.aten
    rules: dict[Any, Any] = dict(core_aten_decompositions())
    rules |= get_decompositions([aten.native_layer_norm_backward, aten._softmax])
    with sdpa_kernel(SDPBackend.MATH):
        spelt_out: nn.Module = make_fx(module, rules)(*inputs)
    return spelt_out.eval()


def to_int8(module: nn.Module) -> None:
    for name, layer in list(module.named_modules()):
        if type(layer) is nn.Linear:
            module.set_submodule(name, Int8Linear(layer))


class Int8Linear(nn.Module):
    """Each output's weights have a scale of their own, and so has each token. A ViT's few tokens
    with huge values then cost the others no precision, and no photos are needed to calibrate it."""

    weight: Tensor  # (inputs, outputs)
    steps: Tensor  # (outputs,)

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach().T
        self.register_buffer("steps", weight.abs().amax(0) / LARGEST_WEIGHT + TINY)
        self.register_buffer("weight", (weight / self.steps).round().to(torch.int8).contiguous())
        self.bias = layer.bias

    def forward(self, tokens: Tensor) -> Tensor:
        largest = tokens.abs().amax(-1, keepdim=True) + TINY
        product: Tensor = _Product.apply(tokens / largest, self.weight, self.steps) * largest
        return product if self.bias is None else product + self.bias


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, values: Tensor, weight: Tensor, steps: Tensor) -> Tensor:
        """Torch runs this only to learn the shapes."""
        return values @ (weight * steps)

    @staticmethod
    def symbolic(graph: Any, values: Any, weight: Any, steps: Any) -> Any:
        """Standard operators, in the order that ONNX Runtime fuses into one."""
        rounded, step, zero = graph.op("DynamicQuantizeLinear", values, outputs=3)
        sums = graph.op("MatMulInteger", rounded, weight, zero)
        floats = graph.op("Cast", sums, to_i=TensorProto.FLOAT)
        shape = [*values.type().sizes()[:-1], weight.type().sizes()[1]]
        product = graph.op("Mul", floats, graph.op("Mul", step, steps))
        return product.setType(values.type().with_sizes(shape))
