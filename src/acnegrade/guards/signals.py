"""The shift monitor's signals: what the boxes and the embeddings of a photo look like."""

import math
from dataclasses import dataclass

import numpy as np

from acnegrade.boxes import Boxes
from acnegrade.dtypes import Floats

BOX_SIGNALS = ("confidence_spread", "box_density", "lesion_scale")
FEWEST_BOXES = 4
MOST_AXES = 64
PHOTOS_PER_AXIS = 8  # so that no axis stands for one person


def box_signals(boxes: Boxes) -> list[float]:
    """Of boxes that run from 0 to 1. Each is a logarithm, and NaN for too few boxes."""
    if len(boxes) < FEWEST_BOXES:
        return [math.nan] * len(BOX_SIGNALS)
    area = boxes.centres.std(axis=0).prod() + 1e-4
    values = boxes.confidence.std() + 1e-2, len(boxes) / area, boxes.typical_side
    return [math.log(value or math.nan) for value in values]


@dataclass(frozen=True)
class LowRankGaussian:
    """A Gaussian over embeddings: some main axes, and one variance for all other directions."""

    centre: Floats  # (width,)
    spread: Floats  # (width,)
    axes: Floats  # (axes, width)
    variances: Floats  # (axes + 1,)

    @classmethod
    def fit(cls, embeddings: Floats) -> "LowRankGaussian":
        centre, spread = embeddings.mean(axis=0), embeddings.std(axis=0)
        spread = spread + 0.1 * spread.mean() + 1e-6
        _, lengths, axes = np.linalg.svd((embeddings - centre) / spread, full_matrices=False)
        kept = min(MOST_AXES, len(embeddings) // PHOTOS_PER_AXIS, len(centre) // 2)
        variances = lengths**2 / len(embeddings)
        rest = variances[kept:].sum() / (len(centre) - kept)
        return cls(centre, spread, axes[:kept].copy(), np.append(variances[:kept], rest) + 1e-6)

    def distance(self, embeddings: Floats) -> Floats:
        """The log of the squared Mahalanobis distance: (photos,)."""
        scaled = (embeddings - self.centre) / self.spread
        along = (scaled @ self.axes.T) ** 2
        rest = ((scaled**2).sum(axis=1) - along.sum(axis=1)).clip(min=0)
        return np.asarray(np.log1p((np.column_stack([along, rest]) / self.variances).sum(axis=1)))
