"""From boxes to a density map, and back. Boxes run from 0 to 1 here."""

import numpy as np

from acnegrade.boxes import Boxes
from acnegrade.detectors.density.resampling import by_splines
from acnegrade.dtypes import Float32Array, Floats

SPREAD = 0.2  # a lesion's Gaussian, as a share of its box
NARROWEST = 0.35  # cells
FINER = 4  # a peak is placed to this fraction of a cell
REACH = 0.6  # of a box's side: how far around it the map is used up


def spread_boxes(boxes: Boxes, cells: int) -> Floats:
    """Each lesion as a Gaussian that sums to 1: (boxes, cells, cells)."""
    sigma = np.maximum(SPREAD * (boxes.sizes * cells), NARROWEST)[..., None]
    along = np.exp(
        -0.5 * ((np.arange(cells) + 0.5 - cells * boxes.centres[..., None]) / sigma) ** 2
    )
    along /= along.sum(axis=-1, keepdims=True)
    return np.asarray(along[:, 1, :, None] * along[:, 0, None, :])


def target_map(boxes: Boxes, cells: int) -> tuple[Float32Array, Float32Array]:
    """The lesions in each cell: (cells, cells). And the log of their width and height there, in
    cells: (cells, cells, 2)."""
    spreads, extent = spread_boxes(boxes, cells), boxes.sizes * cells
    lesions = spreads.sum(axis=0)
    log_size = np.tensordot(spreads, np.log(extent), (0, 0)) / (lesions[..., None] + 1e-12)
    return lesions.astype(np.float32), log_size.astype(np.float32)


def boxes_from_map(lesions: Float32Array, log_size: Float32Array, most: int) -> Boxes:
    """As many boxes as the map sums to. Each sits on the highest peak that is left, and damps the
    map around it. Its confidence is the Poisson chance of a lesion at that density."""
    left = by_splines(lesions.astype(np.float64), FINER * len(lesions)).clip(min=0)
    middles = (np.arange(len(left)) + 0.5) / FINER
    boxes = []
    for _ in range(min(round(float(lesions.sum())), most)):
        row, column = np.unravel_index(left.argmax(), left.shape)
        centre = middles[[column, row]]
        size = np.exp(log_size[row // FINER, column // FINER]).clip(0.1, len(lesions))
        corners = np.concatenate([centre - size / 2, centre + size / 2]) / len(lesions)
        boxes.append([*corners.clip(0, 1), -np.expm1(-left[row, column] * size.prod())])
        across, down = ((middles - centre[:, None]) / (REACH * size[:, None])) ** 2
        near = np.ix_(down < 4, across < 4)
        left[near] *= -np.expm1(-0.5 * (down[near[0]] + across[near[1]]) ** 2)
    return Boxes.of(boxes)
