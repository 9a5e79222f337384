"""How well two aligned pictures agree in their fine detail.

Keypoints alone can be fooled: a clinic's backdrop, or a pair of eyes, fits on many photos. The
pores and spots of the skin between them do not.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.geometry.homography import Matrix, Motion, resizing
from acnegrade.geometry.keypoints import Grey

SIDE = 384
BLOCK = 24
ENOUGH_IN_FOCUS = 6  # blocks
FLAT = 0.15  # grey levels of detail, below which a block tells nothing


def agreement(
    first: Grey, second: Grey, matrix: Matrix, slack: int, focus: Grey | None = None
) -> float:
    """The median, over blocks of the overlap, of the detail's correlation. Each block may shift by
    `slack` pixels to find its match. Where the mask `focus` covers enough of the first picture's
    blocks, those must agree by themselves too."""
    ours, theirs, shared = _aligned(first, second, matrix)
    scores, in_focus = [], []
    height, width = shared.shape
    focus = shared if focus is None else np.asarray(cv2.resize(focus, (width, height)), np.uint8)
    for top in range(slack, height - BLOCK - slack + 1, BLOCK):
        for left in range(slack, width - BLOCK - slack + 1, BLOCK):
            block = np.s_[top : top + BLOCK, left : left + BLOCK]
            near = np.s_[top - slack : top + BLOCK + slack, left - slack : left + BLOCK + slack]
            if shared[near].all() and min(ours[block].std(), theirs[block].std()) > FLAT:
                fits = cv2.matchTemplate(theirs[near], ours[block], cv2.TM_CCOEFF_NORMED)
                scores.append(fits.max())
                in_focus += scores[-1:] if focus[block].all() else []
    overall = float(np.median(scores)) if len(scores) >= 4 else 0.0
    return min(overall, float(np.median(in_focus))) if len(in_focus) >= ENOUGH_IN_FOCUS else overall


def _aligned(
    first: Grey, second: Grey, matrix: Matrix
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.uint8]]:
    """Both pictures' detail in the first's frame, at a scale that both have; and the overlap."""
    scale = Motion.from_matrix(matrix, first.shape).scale
    zoom = min(1, SIDE / max(first.shape), scale)
    ours, theirs = _shrunk(first, zoom), _shrunk(second, min(1, zoom / scale))
    back = resizing(second.shape, theirs.shape) @ matrix @ resizing(ours.shape, first.shape)

    def pulled(image: Grey) -> Grey:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpPerspective(image, back, ours.shape[::-1], flags=flags), np.uint8)

    return _detail(ours), _detail(pulled(theirs)), pulled(np.ones_like(theirs))


def _shrunk(image: Grey, zoom: float) -> Grey:
    size = [max(1, round(side * zoom)) for side in image.shape[::-1]]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


def _detail(image: Grey) -> NDArray[np.float32]:
    levels = image.astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(levels, (0, 0), sigma) for sigma in (0.8, 2))
    return np.asarray(fine - coarse, np.float32)
