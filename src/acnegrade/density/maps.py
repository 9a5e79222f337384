"""From boxes to a density map, and back. Boxes run from 0 to 1 here."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from acnegrade.boxes import Boxes, as_boxes, centres, sizes

Map = NDArray[np.float32]

SPREAD = 0.2  # a lesion's Gaussian, as a share of its box
NARROWEST = 0.35  # cells


def map_of(boxes: Boxes, cells: int) -> tuple[Map, Map]:
    """Each lesion as a Gaussian that sums to 1: (cells, cells). And the log of the width and
    height, in cells, of the lesions in each cell: (cells, cells, 2)."""
    extent = sizes(boxes) * cells
    sigma = np.maximum(SPREAD * extent, NARROWEST)[..., None]
    along = np.exp(
        -0.5 * ((np.arange(cells) + 0.5 - cells * centres(boxes)[..., None]) / sigma) ** 2
    )
    along /= along.sum(axis=-1, keepdims=True)
    each = along[:, 1, :, None] * along[:, 0, None, :]
    lesions = each.sum(axis=0)
    log_size = np.tensordot(each, np.log(extent), (0, 0)) / (lesions[..., None] + 1e-12)
    return lesions.astype(np.float32), log_size.astype(np.float32)


def boxes_of(lesions: Map, log_size: Map, most: int) -> Boxes:
    """As many boxes as the map sums to. Each takes up to one lesion's worth from the densest 3×3
    cells that are left, so a crowded place gets several. Its confidence is the Poisson chance that
    those cells hold a lesion."""
    cells = len(lesions)
    left = np.pad(lesions.astype(np.float64), 1)
    boxes = []
    for _ in range(min(round(float(lesions.sum())), most)):
        # The cell's own share breaks the tie between the nine windows around a lone peak.
        density = (uniform_filter(left, 3, mode="constant") + 0.01 * left)[1:-1, 1:-1]
        row, column = np.unravel_index(density.argmax(), density.shape)
        window = left[row : row + 3, column : column + 3]
        mass = window.sum()
        offset = np.array([window.sum(axis=0), window.sum(axis=1)]) @ [-1, 0, 1] / mass
        centre, half = offset + np.array([column, row]) + 0.5, np.exp(log_size[row, column]) / 2
        corners = np.concatenate([centre - half, centre + half]) / cells
        boxes.append([*corners.clip(0, 1), -np.expm1(-mass)])
        window *= max(0, 1 - 1 / mass)
    return as_boxes(boxes)
