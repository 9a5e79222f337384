"""LENS-GRF: lesion evidence corrects the global answer, through a gate."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div, one_hot

from acnegrade.config.schema import FusionSettings
from acnegrade.models.global_head import GlobalHead, uncertainty
from acnegrade.models.lesion_set import SUMMARY_WIDTH, LesionSet, SetTransformer, summary
from acnegrade.scale import Scale

UNKNOWN_COUNT = -1


class Fused(NamedTuple):
    logits: Tensor  # z_f (batch, grades)
    gate: Tensor  # g (batch,)
    residual: Tensor  # Δz (batch, grades)
    count_logits: Tensor  # (batch, count_cap + 1)
    prior: Tensor  # π (batch, grades), or (batch, 0) on a scale that does not count


class LensGrf(nn.Module):
    priors: Tensor  # (count_cap + 1, grades): π for each count
    grade_of_count: Tensor  # (count_cap + 1, grades), one-hot

    def __init__(
        self,
        anchor: GlobalHead,
        patch_width: int,
        max_lesions: int,
        scale: Scale,
        prior_smoothing: float,
        settings: FusionSettings,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.max_lesions = max_lesions
        grades, width, bins = len(scale.grades), settings.width, settings.count_cap + 1
        priors = grade_of_count = torch.empty(bins, 0)
        if scale.count_limits:
            priors = torch.tensor([scale.prior(count, prior_smoothing) for count in range(bins)])
            grade_of_count = one_hot(priors.argmax(-1), grades).float()
        self.register_buffer("priors", priors)
        self.register_buffer("grade_of_count", grade_of_count)

        self.anchor = anchor.requires_grad_(False).eval()
        self.lesion_set = SetTransformer(patch_width, settings)
        self.summarise = nn.Sequential(nn.Linear(SUMMARY_WIDTH, 64), nn.LayerNorm(64), nn.GELU())
        evidence = anchor.classify.in_features + width + 64 + 2 * grades + 4 + priors.shape[1]
        self.fuse = nn.Sequential(
            nn.Linear(evidence, width), nn.LayerNorm(width), nn.GELU(), nn.Dropout(settings.dropout)
        )
        self.residual = nn.Sequential(nn.Linear(width, 64), nn.GELU(), nn.Linear(64, grades))
        self.gate = nn.Sequential(nn.Linear(width, 32), nn.GELU(), nn.Linear(32, 1), nn.Sigmoid())
        self.count = nn.Linear(width, bins)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.anchor.eval()  # frozen, so that a closed gate gives back the global model itself
        return self

    def forward(self, face: Tensor, lesions: LesionSet, gate: float | None = None) -> Fused:
        """A given `gate` replaces the learned one."""
        h_g, z_g = self.anchor(face)
        p_g = z_g.softmax(-1)
        prior = self.priors[lesions.count.clamp(max=self.settings.count_cap)]
        local = [self.lesion_set(lesions), self.summarise(summary(lesions, self.max_lesions))]
        h_f = self.fuse(torch.cat([h_g, *local, z_g, p_g, uncertainty(p_g), prior], -1))
        residual = self.residual(h_f)
        g = self.gate(h_f) if gate is None else z_g.new_full((len(z_g), 1), gate)
        return Fused(z_g + g * residual, g[:, 0], residual, self.count(h_f), prior)

    def loss(self, fused: Fused, grade: Tensor, count: Tensor) -> Tensor:
        """Photos whose annotated `count` is UNKNOWN_COUNT are left out of the count term."""
        settings = self.settings
        counting = cross_entropy(
            fused.count_logits,
            count.clamp(max=settings.count_cap),
            ignore_index=UNKNOWN_COUNT,
            label_smoothing=settings.count_smoothing,
            reduction="sum",
        ) / (count != UNKNOWN_COUNT).sum().clamp(min=1)
        by_grade = fused.count_logits.softmax(-1) @ self.grade_of_count
        consistency = kl_div((by_grade + 1e-8).log(), fused.prior, reduction="batchmean")
        return (
            cross_entropy(fused.logits, grade)
            + settings.count_weight * counting
            + settings.consistency_weight * consistency
            + settings.anchor_weight * fused.residual.square().sum(-1).mean()
        )
