"""Linear layers that multiply in 8-bit integers, once ONNX Runtime runs them."""

from typing import Any

import torch
from onnx import TensorProto
from torch import Tensor, nn

# Weights get seven bits. With eight, sums overflow on processors that lack VNNI.
LARGEST_WEIGHT = 63
TINY = 1e-12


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
