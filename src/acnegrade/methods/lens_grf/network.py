"""A photo's lesions as an unordered set, their gated fusion with the global head, and the loss."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

from acnegrade.methods.global_head.network import GlobalOutput
from acnegrade.methods.lens_grf.spec import FusionSettings, LensGrf
from acnegrade.methods.loop import UNKNOWN_COUNT, grade_of_count, kl_divergence
from acnegrade.networks.in_torch import TorchNetwork, load_modules
from acnegrade.scale import Scale
from acnegrade.store.records import Record

SUMMARY_WIDTH = 10


@dataclass(frozen=True)
class LesionSet:
    embedding: Tensor  # (batch, slots, patch width)
    geometry: Tensor  # (batch, slots, 5): x, y, width, height and confidence, from 0 to 1
    present: Tensor  # (batch, slots): false on padding
    count: Tensor  # (batch,): K_raw, the boxes found before any were dropped

    @classmethod
    def from_padded(cls, embedding: Tensor, geometry: Tensor, count: Tensor) -> "LesionSet":
        """Build a batch from sets whose padding comes last."""
        slots = torch.arange(geometry.shape[1], device=count.device)
        return cls(embedding, geometry, slots < count[:, None], count.long())


class SetAttentionBlock(nn.Module):
    def __init__(self, settings: FusionSettings) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.mix, self.dropout = nn.Linear(width, width), nn.Dropout(settings.dropout)
        self.feed = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), self.dropout, nn.Linear(4 * width, width)
        )
        self.after_attention, self.after_feed = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, tokens: Tensor, sees: Tensor) -> Tensor:
        """Update the first few of the tokens (all, width), each from those that it `sees`
        (few, all). -> (few, width)"""
        few = tokens[: len(sees)]
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(0, 1)[None]
            for part in (self.query(few), *self.key_value(tokens).chunk(2, -1))
        )
        attended = scaled_dot_product_attention(query, key, value, sees)[0].transpose(0, 1)
        few = self.after_attention(few + self.dropout(self.mix(attended.flatten(1))))
        updated: Tensor = self.after_feed(few + self.dropout(self.feed(few)))
        return updated


class SetTransformer(nn.Module):
    def __init__(self, patch_width: int, settings: FusionSettings) -> None:
        super().__init__()
        width, looks = settings.width, settings.patch_width * settings.appearance
        self.count_cap = settings.count_cap
        self.appearance = nn.Linear(patch_width, looks) if looks else None
        self.token = nn.Sequential(nn.Linear(looks + 6, width), nn.LayerNorm(width), nn.GELU())
        blocks = settings.blocks if settings.pooling == "attention" else 0
        self.seed = nn.Parameter(0.02 * torch.randn(1, width)) if blocks else None
        self.blocks = nn.ModuleList(SetAttentionBlock(settings) for _ in range(blocks))

    def forward(self, lesions: LesionSet) -> Tensor:
        """Return the seed token's output: (batch, width). It is there even with no lesions.

        The batch's lesions form one row of tokens, in which each sees those of its own photo.
        """
        present = lesions.present
        # A GPU would have to stop and tell how many there are, and padding costs it little. An
        # export needs shapes that are the same for every photo.
        if present.is_cpu and not torch.onnx.is_in_onnx_export():
            photo, slot = present.nonzero().T
        else:
            places = (torch.arange(length, device=present.device) for length in present.shape)
            photo, slot = (axis.flatten() for axis in torch.meshgrid(*places, indexing="ij"))
        density = lesions.count[photo, None].clamp(max=self.count_cap) / self.count_cap
        features = [lesions.geometry[photo, slot], density]
        if self.appearance is not None:
            features.insert(0, self.appearance(lesions.embedding[photo, slot].float()))
        tokens: Tensor = self.token(torch.cat(features, -1))

        seeds = torch.arange(len(present), device=present.device)
        belongs = (seeds[:, None] == photo) & present[photo, slot]
        if self.seed is None:
            return torch.mm(belongs.to(tokens), tokens) / torch.sum(belongs, -1, True).clamp(min=1)
        tokens = torch.cat([self.seed.expand(len(seeds), -1), tokens])
        seed_sees = torch.cat([seeds[:, None] == seeds, belongs], 1)
        all_see = seed_sees[torch.cat([seeds, photo])]
        for number, block in enumerate(self.blocks, start=1):
            tokens = block(tokens, seed_sees if number == len(self.blocks) else all_see)
        return tokens


def summary(lesions: LesionSet, max_lesions: int) -> Tensor:
    """Return K/K_max; the mean, spread and maximum of confidence and of area; and the shares of
    boxes in the left, right and upper half. Zeros for no boxes. -> (batch, SUMMARY_WIDTH)"""
    x, y, width, height, confidence = lesions.geometry.unbind(-1)
    present = lesions.present
    kept = present.sum(-1)

    def mean(values: Tensor) -> Tensor:
        return (values * present).sum(-1) / kept.clamp(min=1)

    def moments(values: Tensor) -> list[Tensor]:
        centre = mean(values)
        return [centre, mean((values - centre[:, None]) ** 2).sqrt(), (values * present).amax(-1)]

    halves = [mean(x < 0.5), mean(x >= 0.5), mean(y < 0.5)]
    return torch.stack(
        [kept / max_lesions, *moments(confidence), *moments(width * height), *halves], -1
    )


def uncertainty(probabilities: Tensor) -> Tensor:
    """Return u_g: the two largest probabilities, their margin and the entropy: (batch, 4)."""
    first, second = probabilities.topk(2).values.unbind(-1)
    entropy = -(probabilities * (probabilities + 1e-8).log()).sum(-1)
    return torch.stack([first, second, first - second, entropy], -1)


class FusionOutput(NamedTuple):
    logits: Tensor  # z_f (batch, grades)
    gate: Tensor  # g (batch,)
    residual: Tensor  # Δz (batch, grades)
    count_logits: Tensor  # (batch, count_cap + 1)
    prior: Tensor  # π (batch, grades), or (batch, 0) on a scale that does not count

    @property
    def correction(self) -> Tensor:
        """Return ‖g·Δz‖: (batch,)."""
        return self.gate * self.residual.square().sum(-1).sqrt()


class InputSizes(NamedTuple):
    global_width: int
    patch_width: int
    max_lesions: int


class FusionNetwork(nn.Module):
    priors: Tensor  # (count_cap + 1, grades): π for each count
    grade_of_count: Tensor

    def __init__(
        self,
        sizes: InputSizes,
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

    def forward(self, face: GlobalOutput, lesions: LesionSet) -> FusionOutput:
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
        return FusionOutput(z_g + g * residual, g[:, 0], residual, self.count(h_f), prior)

    def loss(self, fused: FusionOutput, grade: Tensor, count: Tensor) -> Tensor:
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
            + settings.consistency_weight * kl_divergence(fused.prior, by_grade).mean()
            + settings.anchor_weight * settings.residual * learnt.square().sum(-1).mean()
        )


def saved_fusion(
    path: Path, spec: LensGrf, scale: Scale, device: torch.device
) -> dict[int, TorchNetwork]:
    """Load each seed's network. It gives the probabilities, the gate and the correction."""

    def create(_: object, saved: Record) -> FusionNetwork:
        sizes = InputSizes(*saved["sizes"])
        return FusionNetwork(sizes, scale, spec.prior_smoothing, spec.fusion, saved["shortcut"])

    def forward(network: nn.Module, hidden: Tensor, logits: Tensor, *sets: Tensor) -> list[Tensor]:
        fused = network(GlobalOutput(hidden, logits), LesionSet.from_padded(*sets))
        return [fused.logits.softmax(-1), fused.gate, fused.correction]

    networks = load_modules(path, create, device).items()
    return {seed: TorchNetwork(partial(forward, net), net, device) for seed, net in networks}


def _centred_log(prior: Tensor) -> Tensor:
    """Return the log-prior around its mean. It is doubled, since the gate starts half open."""
    return 2 * (prior.log() - prior.log().mean(-1, keepdim=True))
