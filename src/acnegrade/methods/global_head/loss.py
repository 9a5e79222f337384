"""The global head's loss. With all weights at 0 it is cross-entropy; the rest is CG-HAF's."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from acnegrade.methods.count_bins import UNKNOWN_COUNT, divergence, grade_of_count
from acnegrade.methods.global_head.network import GlobalNetwork
from acnegrade.methods.global_head.settings import GlobalHeadSettings
from acnegrade.scale import Scale


class GlobalLoss(nn.Module):
    """A head, with the count head and the teacher that serve its training alone."""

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
            counting = divergence(self.count_targets[count], counts) * known
            loss = loss + settings.count_weight * counting.sum() / known.sum().clamp(min=1)
            if self.grade_of_count.numel():
                direct, summed = logits.softmax(-1), counts @ self.grade_of_count
                apart = (divergence(direct, summed) + divergence(summed, direct)) / 2
                loss = loss + settings.agreement_weight * apart.mean()
        if self.teacher is not None:
            taught = self._followed(self.teacher)(plain_face).logits.softmax(-1)
            loss = loss + settings.teacher_weight * divergence(taught, logits.softmax(-1)).mean()
        return loss

    def grade_targets(self, grade: Tensor, count: Tensor, known: Tensor) -> Tensor:
        """The count's distribution, summed per grade. A photo whose count is unknown, or means
        another grade than its label, keeps the plain label. -> (batch, grades)"""
        plain = one_hot(grade, self.head.classify.out_features).float()
        if not (self.settings.count_sigma and self.grade_of_count.numel()):
            return plain
        fits = known & (self.grade_of_count[count].argmax(-1) == grade)
        return torch.where(fits[:, None], self.count_targets[count] @ self.grade_of_count, plain)

    @torch.no_grad()
    def _followed(self, teacher: GlobalNetwork) -> GlobalNetwork:
        for teachers, students in zip(teacher.parameters(), self.head.parameters(), strict=True):
            teachers.lerp_(students, 1 - self.settings.teacher_decay)
        return teacher.eval()
