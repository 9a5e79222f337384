"""The local branch: a photo's lesions as an unordered set."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from acnegrade.methods.lens_grf.spec import FusionSettings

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
        """tokens (all, width), and which of them each of the first few sees: (few, all). Only
        those few are updated. -> (few, width)"""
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
        """The seed token's output: (batch, width). It is always there, so no lesions is valid.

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
    """K/K_max; the mean, spread and maximum of confidence and of area; and the shares of boxes in
    the left, right and upper half. Zeros for no boxes. -> (batch, SUMMARY_WIDTH)"""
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
