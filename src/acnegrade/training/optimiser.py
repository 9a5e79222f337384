"""Torch's fused AdamW, without its class, which spends two seconds importing the compiler."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw


class AdamW:
    def __init__(self, model: nn.Module, weight_decay: float) -> None:
        self._weight_decay = weight_decay
        self._parameters: list[Tensor] = [p for p in model.parameters() if p.requires_grad]
        self._means = [torch.zeros_like(p) for p in self._parameters]
        self._squares = [torch.zeros_like(p) for p in self._parameters]
        self._steps = [p.new_zeros(()) for p in self._parameters]

    def step(self, loss: Tensor, learning_rate: float) -> None:
        gradients = [g.contiguous() for g in torch.autograd.grad(loss, self._parameters)]
        with torch.no_grad():
            adamw(
                self._parameters,
                gradients,
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=learning_rate,
                weight_decay=self._weight_decay,
                eps=1e-8,
                maximize=False,
            )
