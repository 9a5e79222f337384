"""The gated fusion of the global head's output with the lesions, and its loss."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from acnegrade.methods.count_bins import UNKNOWN_COUNT, divergence, grade_of_count
from acnegrade.methods.global_head.network import GlobalOutput, uncertainty
from acnegrade.methods.lens_grf.lesion_set import SUMMARY_WIDTH, LesionSet, SetTransformer, summary
from acnegrade.methods.lens_grf.spec import FusionSettings, LensGrf
from acnegrade.networks.in_torch import TorchNetwork
from acnegrade.scale import Scale
from acnegrade.store.heads import load_heads


class Fused(NamedTuple):
    logits: Tensor  # z_f (batch, grades)
    gate: Tensor  # g (batch,)
    residual: Tensor  # Δz (batch, grades)
    count_logits: Tensor  # (batch, count_cap + 1)
    prior: Tensor  # π (batch, grades), or (batch, 0) on a scale that does not count

    @property
    def correction(self) -> Tensor:
        """‖g·Δz‖ (batch,)"""
        return self.gate * self.residual.square().sum(-1).sqrt()


class Sizes(NamedTuple):
    global_width: int
    patch_width: int
    max_lesions: int


class FusionNetwork(nn.Module):
    priors: Tensor  # (count_cap + 1, grades): π for each count
    grade_of_count: Tensor

    def __init__(
        self,
        sizes: Sizes,
        scale: Scale,
        prior_smoothing: float,
        settings: FusionSettings,
        shortcut: bool = False,
    ) -> None:
        super().__init__()
        self.settings, self.sizes, self.shortcut = settings, sizes, shortcut
        grades, width, bins = len(scale.grades), settings.width, settings.count_cap + 1
        self.register_buffer("grade_of_count", one_hot := grade_of_count(scale, bins))
        self.register_buffer("priors", (1 - prior_smoothing) * one_hot + prior_smoothing / grades)

        self.lesion_set = SetTransformer(sizes.patch_width, settings)
        summarise = nn.Sequential(nn.Linear(SUMMARY_WIDTH, 64), nn.LayerNorm(64), nn.GELU())
        self.summarise = summarise if settings.summary else None
        evidence = sizes.global_width + width + 2 * grades + 4
        evidence += 64 * settings.summary + one_hot.shape[1] * settings.prior
        self.fuse = nn.Sequential(
            nn.Linear(evidence, width), nn.LayerNorm(width), nn.GELU(), nn.Dropout(settings.dropout)
        )
        self.residual = nn.Sequential(nn.Linear(width, 64), nn.GELU(), nn.Linear(64, grades))
        gate = nn.Sequential(nn.Linear(width, 32), nn.GELU(), nn.Linear(32, 1), nn.Sigmoid())
        self.gate = gate if settings.gate and settings.residual else None
        self.count = nn.Linear(width, bins)

    def forward(self, face: GlobalOutput, lesions: LesionSet) -> Fused:
        h_g, z_g = face
        p_g = z_g.softmax(-1)
        prior = self.priors[lesions.count.clamp(max=self.settings.count_cap)]
        evidence = [h_g, self.lesion_set(lesions), z_g, p_g, uncertainty(p_g)]
        if self.summarise is not None:
            evidence.append(self.summarise(summary(lesions, self.sizes.max_lesions)))
        h_f = self.fuse(torch.cat(evidence + [prior] * self.settings.prior, -1))
        # Without the residual path, the MLP gives z_f itself.
        residual = self.residual(h_f) if self.settings.residual else self.residual(h_f) - z_g
        if self.shortcut:
            residual = residual + _centred_log(prior)
        g = torch.ones_like(z_g[:, :1]) if self.gate is None else self.gate(h_f)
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
        learnt = fused.residual - _centred_log(fused.prior) if self.shortcut else fused.residual
        by_grade = fused.count_logits.softmax(-1) @ self.grade_of_count
        return (
            cross_entropy(fused.logits, grade)
            + settings.count_weight * counting
            + settings.consistency_weight * divergence(fused.prior, by_grade).mean()
            + settings.anchor_weight * settings.residual * learnt.square().sum(-1).mean()
        )


def saved_fusion(
    path: Path, seed: int, spec: LensGrf, scale: Scale, device: torch.device
) -> TorchNetwork:
    states, saved = load_heads(path)
    sizes, shortcut = Sizes(*saved["sizes"]), saved.get("shortcut", False)
    network = FusionNetwork(sizes, scale, spec.prior_smoothing, spec.fusion, shortcut).to(device)
    network.load_state_dict(states[seed])

    def forward(hidden: Tensor, logits: Tensor, *lesions: Tensor) -> list[Tensor]:
        fused = network(GlobalOutput(hidden, logits), LesionSet.from_padded(*lesions))
        return [fused.logits.softmax(-1), fused.gate, fused.correction]

    return TorchNetwork(forward, network, device)


def _centred_log(prior: Tensor) -> Tensor:
    """Doubled, since the gate starts half open."""
    return 2 * (prior.log() - prior.log().mean(-1, keepdim=True))
