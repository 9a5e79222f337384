"""The density head: from a frozen encoder's patch tokens to lesions per token."""

import math
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import gelu, smooth_l1_loss, softplus

TYPICAL_COUNT = 12
TYPICAL_SIDE = 0.045  # of a lesion, as a share of the photo's
CONTEXT = 0.3  # at full weight the mean token is a way to learn each photo's count by heart


class Density(NamedTuple):
    lesions: Tensor  # (batch, rows, columns): the expected number in each cell
    log_size: Tensor  # (batch, rows, columns, 2): a box's width and height there, in cells


class DensityHead(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, mean: Tensor, spread: Tensor, cells: int, width: int) -> None:
        """`mean` and `spread` are each channel's, over training tokens."""
        super().__init__()
        self.register_buffer("mean", mean.clone())
        self.register_buffer("spread", spread.clone())
        self.local = nn.Linear(len(mean), width)
        self.context = nn.Linear(len(mean), width, bias=False)
        self.neighbours = nn.Conv2d(width, width, 3, padding=1)
        self.lesions = nn.Linear(width, 1)
        self.log_size = nn.Linear(width, 2)
        nn.init.zeros_(self.context.weight)
        nn.init.constant_(self.lesions.bias, math.log(TYPICAL_COUNT / cells))

    def fix_sizes(self, side: int) -> None:
        """For a head that will see no box, on a grid of this side."""
        nn.init.zeros_(self.log_size.weight)
        nn.init.constant_(self.log_size.bias, math.log(TYPICAL_SIDE * side))

    def forward(self, tokens: Tensor, pooled: Tensor) -> Density:
        """tokens (batch, rows, columns, channels) and their mean, `pooled` (batch, channels)."""
        # Standardising the weights instead of the tokens gives the same, with far less work.
        weight = self.local.weight / self.spread
        context = CONTEXT * self.context((pooled - self.mean) / self.spread)
        bias = self.local.bias - weight @ self.mean + context
        hidden = gelu(tokens @ weight.T + bias[:, None, None])
        hidden = hidden + gelu(self.neighbours(hidden.permute(0, 3, 1, 2))).permute(0, 2, 3, 1)
        return Density(softplus(self.lesions(hidden)[..., 0]), self.log_size(hidden.detach()))


def count_loss(sums: Tensor, counts: Tensor, reduction: str = "mean") -> Tensor:
    return smooth_l1_loss(sums.log1p(), counts.log1p(), reduction=reduction, beta=0.2)


def density_loss(found: Density, true: Density, count_weight: float) -> Tensor:
    """Poisson on the cells, the error of the count, and the boxes' sizes where lesions are."""
    count = true.lesions.sum((1, 2))
    poisson = (found.lesions - true.lesions * (found.lesions + 1e-8).log()).sum((1, 2))
    # A crowded face has more to teach than a clear one, but not in proportion.
    places = poisson / (TYPICAL_COUNT * (1 + count)).sqrt()
    counting = count_loss(found.lesions.sum((1, 2)), count)
    sizes = (true.lesions * (found.log_size - true.log_size).abs().mean(-1)).sum((1, 2))
    return places.mean() + count_weight * counting + 0.1 * (sizes / (1 + count)).mean()
