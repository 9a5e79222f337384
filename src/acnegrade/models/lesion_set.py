"""The local branch: a photo's lesions as an unordered set."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from acnegrade.config.schema import FusionSettings

SUMMARY_WIDTH = 10


@dataclass(frozen=True)
class LesionSet:
    embedding: Tensor  # (batch, slots, patch width)
    geometry: Tensor  # (batch, slots, 5): x, y, width, height and confidence, from 0 to 1
    present: Tensor  # (batch, slots): false on padding
    count: Tensor  # (batch,): K_raw, the boxes found before any were dropped


class SetTransformer(nn.Module):
    def __init__(self, patch_width: int, settings: FusionSettings) -> None:
        super().__init__()
        width = settings.width
        self.count_cap = settings.count_cap
        self.appearance = nn.Linear(patch_width, settings.patch_width)
        self.token = nn.Sequential(
            nn.Linear(settings.patch_width + 6, width), nn.LayerNorm(width), nn.GELU()
        )
        self.seed = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, settings.heads, 4 * width, settings.dropout, "gelu", batch_first=True
            )
            for _ in range(settings.blocks)
        )

    def forward(self, lesions: LesionSet) -> Tensor:
        """The seed token's output: (batch, width). It is always there, so no lesions is valid."""
        batch, slots = lesions.present.shape
        density = lesions.count.clamp(max=self.count_cap) / self.count_cap
        features = [
            self.appearance(lesions.embedding),
            lesions.geometry,
            density.view(batch, 1, 1).expand(batch, slots, 1),
        ]
        tokens = torch.cat([self.seed.expand(batch, 1, -1), self.token(torch.cat(features, -1))], 1)
        padding = nn.functional.pad(~lesions.present, (1, 0), value=False)
        for block in self.blocks:
            tokens = block(tokens, src_key_padding_mask=padding)
        return tokens[:, 0]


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
