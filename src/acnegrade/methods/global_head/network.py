"""The global branch: a grade from the whole face's embedding."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from acnegrade.methods.global_head.settings import GlobalHeadSettings, GlobalJob
from acnegrade.networks.in_torch import TorchNetwork, directional_derivative
from acnegrade.store.heads import load_heads


class GlobalOutput(NamedTuple):
    hidden: Tensor  # h_g (batch, width)
    logits: Tensor  # z_g (batch, grades)


class GlobalNetwork(nn.Module):
    def __init__(self, face_width: int, grades: int, settings: GlobalHeadSettings) -> None:
        super().__init__()
        self.project = nn.Sequential(
            nn.LayerNorm(face_width),
            nn.Linear(face_width, settings.width),
            nn.GELU(),
            nn.Dropout(settings.dropout),
        )
        self.classify = nn.Linear(settings.width, grades)

    def forward(self, face: Tensor) -> GlobalOutput:
        """face (batch, face width)"""
        hidden = self.project(face)
        return GlobalOutput(hidden, self.classify(hidden))


class SavedHeads(nn.Module):
    """Every seed's head, side by side."""

    def __init__(self, path: Path, device: torch.device) -> None:
        super().__init__()
        states, settings = load_heads(path)
        job, self.heads, self.device = GlobalJob.model_validate(settings), nn.ModuleList(), device
        for state in states.values():
            head = GlobalNetwork(len(state["project.0.weight"]), len(job.scale.grades), job.head)
            head.load_state_dict(state)
            self.heads.append(head.to(device))

    def forward(self, faces: Tensor) -> list[Tensor]:
        """The hidden units, the logits and the probabilities, with the seeds as the second axis."""
        by_seed = [head(faces.float()) for head in self.heads]
        hidden, logits = (torch.stack(part, 1) for part in zip(*by_seed, strict=True))
        return [hidden, logits, logits.softmax(-1)]

    def outputs(self) -> TorchNetwork:
        return TorchNetwork(self.forward, self, self.device)

    def slope(self) -> TorchNetwork:
        def forward(face: Tensor, towards: Tensor) -> list[Tensor]:
            return [directional_derivative(lambda at: self(at)[2].mean(1), face, towards)]

        return TorchNetwork(forward, self, self.device, takes_gradients=True)


def uncertainty(probabilities: Tensor) -> Tensor:
    """u_g: the two largest probabilities, their margin and the entropy. -> (batch, 4)"""
    first, second = probabilities.topk(2).values.unbind(-1)
    entropy = -(probabilities * (probabilities + 1e-8).log()).sum(-1)
    return torch.stack([first, second, first - second, entropy], -1)
