"""The global branch, which grades from the whole face's embedding, and its loss."""

from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from acnegrade.methods.inputs import GlobalHeadSettings, GlobalJob
from acnegrade.methods.loop import UNKNOWN_COUNT, grade_of_count, kl_divergence
from acnegrade.networks.in_torch import TorchNetwork, directional_derivative, load_modules
from acnegrade.scale import Scale
from acnegrade.store.records import Record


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
        hidden = self.project(face)
        return GlobalOutput(hidden, self.classify(hidden))


class SavedHeads(nn.Module):
    """Every seed's head, side by side."""

    def __init__(self, path: Path, device: torch.device) -> None:
        super().__init__()

        def create(state: dict[str, Tensor], settings: Record) -> GlobalNetwork:
            job = GlobalJob.model_validate(settings)
            return GlobalNetwork(len(state["project.0.weight"]), len(job.scale.grades), job.head)

        self.heads, self.device = nn.ModuleList(load_modules(path, create, device).values()), device

    def forward(self, faces: Tensor) -> list[Tensor]:
        """Return hidden units, logits and probabilities, with the seeds as the second axis."""
        by_seed = [head(faces.float()) for head in self.heads]
        hidden, logits = (torch.stack(part, 1) for part in zip(*by_seed, strict=True))
        return [hidden, logits, logits.softmax(-1)]

    def outputs(self) -> TorchNetwork:
        return TorchNetwork(self.forward, self, self.device)

    def slope(self) -> TorchNetwork:
        def forward(face: Tensor, towards: Tensor) -> list[Tensor]:
            return [directional_derivative(lambda at: self(at)[2].mean(1), face, towards)]

        return TorchNetwork(forward, self, self.device, takes_gradients=True)


class GlobalLoss(nn.Module):
    """A head, with the count head and the teacher that serve its training alone. With all their
    weights at 0 the loss is cross-entropy; the rest is CG-HAF's."""

    count_targets: Tensor  # (bins, bins): the label distribution of each count
    grade_of_count: Tensor

    def __init__(self, head: GlobalNetwork, scale: Scale, settings: GlobalHeadSettings) -> None:
        super().__init__()
        self.head, self.settings = head, settings
        bins = settings.count_bins
        apart = torch.arange(bins) - torch.arange(bins)[:, None]
        sigma = max(settings.count_sigma, 1e-3)
        self.register_buffer("count_targets", (-0.5 * (apart / sigma) ** 2).softmax(-1))
        self.register_buffer("grade_of_count", grade_of_count(scale, bins))
        counts = settings.count_weight or settings.agreement_weight
        self.count = nn.Linear(settings.width, bins) if counts else None
        self.teacher = deepcopy(head).requires_grad_(False) if settings.teacher_weight else None

    def forward(self, face: Tensor, plain_face: Tensor, grade: Tensor, count: Tensor) -> Tensor:
        """The teacher sees `plain_face`: the same photos without augmentation."""
        settings, (hidden, logits) = self.settings, self.head(face)
        known = count != UNKNOWN_COUNT
        count = count.clamp(0, settings.count_bins - 1)
        loss = cross_entropy(logits, self.grade_targets(grade, count, known))
        if self.count is not None:
            counts = self.count(hidden).softmax(-1)
            counting = kl_divergence(self.count_targets[count], counts) * known
            loss = loss + settings.count_weight * counting.sum() / known.sum().clamp(min=1)
            if self.grade_of_count.numel():
                direct, summed = logits.softmax(-1), counts @ self.grade_of_count
                apart = (kl_divergence(direct, summed) + kl_divergence(summed, direct)) / 2
                loss = loss + settings.agreement_weight * apart.mean()
        if self.teacher is not None:
            taught = self._update_teacher(self.teacher)(plain_face).logits.softmax(-1)
            loss = loss + settings.teacher_weight * kl_divergence(taught, logits.softmax(-1)).mean()
        return loss

    def grade_targets(self, grade: Tensor, count: Tensor, known: Tensor) -> Tensor:
        """Sum the count's distribution per grade: (batch, grades). A photo whose count is unknown,
        or means another grade than its label, keeps the plain label."""
        plain = one_hot(grade, self.head.classify.out_features).float()
        if not (self.settings.count_sigma and self.grade_of_count.numel()):
            return plain
        fits = known & (self.grade_of_count[count].argmax(-1) == grade)
        return torch.where(fits[:, None], self.count_targets[count] @ self.grade_of_count, plain)

    @torch.no_grad()
    def _update_teacher(self, teacher: GlobalNetwork) -> GlobalNetwork:
        for teachers, students in zip(teacher.parameters(), self.head.parameters(), strict=True):
            teachers.lerp_(students, 1 - self.settings.teacher_decay)
        return teacher.eval()
