"""Registering two photos of the same skin by its texture, from coarse to fine.

Pores and freckles are as personal as a fingerprint, while eyes, lips and creases are much alike in
all faces and on both sides of one. So only the texture is matched, and only it can accept a pair.
Points are x and y in pixels of a square of `SIDE`.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.photos import Pixels
from acnegrade.dtypes import Float32Array
from acnegrade.features.quality import colour_near

SIDE = 512
CELL = 16  # pixels between the nodes of a warp
BAND = (0.8, 2.5)  # pixels: the Gaussians whose difference is the texture
ROUGHEST = 3  # times the usual strength of the texture. What is rougher is an edge, or hair
LIGHTER, OTHER_HUE = 0.9, 0.25  # how far skin strays from the middle's, as logs of ratios
KEYPOINTS = 600
BEND, BEND_LENGTH = 12, 80  # pixels: how far skin strays from an affine map, and over what distance
LEAST_CORRELATION = 0.25
DISTINCT = 0.15  # by which a patch correlates better at its match than anywhere else
FEWEST_DISTINCT = 14  # patches in the middle, to accept a pair
MIDDLE = 0.65  # of the way to the square's edge. A wall or a collar must not accept a pair
MASK_SIDE = 128
VOTE = 14  # pixels: the Gaussian within which patches vouch for the skin
COVERED = 0.35  # the log of a ratio of brightness, beyond what the light explains
LARGEST_LESION = 60  # cells of a mask

Mask = NDArray[np.bool_]


class Search(NamedTuple):
    """One round of matching patches. Lengths are in pixels of a square of its `side`."""

    side: int
    patch: int
    reach: int
    step: int


WIDE, NEAR, FINE = Search(256, 24, 16, 18), Search(256, 20, 10, 16), Search(512, 32, 6, 24)


@dataclass(frozen=True, eq=False)
class Skin:
    """A face's square, and what registration reads from it."""

    pixels: Pixels
    bounds: tuple[int, ...] = (0, 0, SIDE, SIDE)  # the corners of the part that lies in the photo

    @cached_property
    def brightness(self) -> Float32Array:
        """The log of green, where red lesions show best. In logs, the light only adds."""
        return np.asarray(np.log(self.pixels[..., 1] + np.float32(8)))

    @cached_property
    def in_photo(self) -> Float32Array:
        left, top, right, bottom = self.bounds
        mask = np.zeros((SIDE, SIDE), np.float32)
        mask[top:bottom, left:right] = 1
        return mask

    @cached_property
    def is_skin(self) -> Mask:
        """Where it has the colour of its middle, but for the corners, which show the room."""
        calm = np.asarray(cv2.medianBlur(_resized(self.pixels, SIDE // 4), 5), np.uint8)
        radius = _radius(4 * _grid(SIDE // 4))
        skin = colour_near(calm, radius < 0.4, LIGHTER, OTHER_HUE)
        return _resized((skin & (radius < 1.15)).astype(np.float32), SIDE) > 0.5

    @cached_property
    def textures(self) -> dict[int, Float32Array]:
        """By side, the fine detail at an even strength. It is 0 off the skin."""
        return {side: self._texture(side) for side in (WIDE.side, FINE.side)}

    def _texture(self, side: int) -> Float32Array:
        step = SIDE // side
        brightness, skin = _resized(self.brightness, side), self.is_skin[::step, ::step]
        detail = blurred(brightness, BAND[0]) - blurred(brightness, BAND[1])
        strength = np.sqrt(cv2.blur(cv2.blur(detail**2, (11, 11)), (11, 11)).clip(min=1e-8))
        usual = np.median(strength[skin][::7]) if skin.any() else 0
        even = (detail / (strength + 0.2 * usual)).clip(-1.5, 1.5)  # so that no lesion dominates
        return np.asarray(even * (skin & (strength < ROUGHEST * usual)), np.float32)

    @cached_property
    def keypoints(self) -> tuple[Float32Array, NDArray[Any] | None]:
        """ORB's points in the texture, and their descriptors."""
        image = (128 + 80 * self.textures[WIDE.side]).astype(np.uint8)
        orb = cv2.ORB.create(KEYPOINTS, nlevels=4, edgeThreshold=16)
        points, descriptors = orb.detectAndCompute(image, None)
        return np.array([p.pt for p in points], np.float32) * (SIDE // WIDE.side), descriptors


@dataclass(frozen=True)
class Warp:
    """A smooth map from one square's points to another's."""

    shifts: Float32Array  # at the nodes: (rows, columns, 2)

    @classmethod
    def from_shifts(cls, shifts: NDArray[np.floating]) -> "Warp":
        return cls(shifts.reshape(SIDE // CELL, -1, 2).astype(np.float32))

    @classmethod
    def from_nodes(cls, moved: Float32Array) -> "Warp":
        return cls.from_shifts(moved - NODES)

    def __call__(self, points: Float32Array) -> Float32Array:
        """Move points. Beyond the nodes, the shifts go on as they did between the last two."""
        places = (points + 0.5) / CELL - 0.5
        cells = np.floor(places).clip(0, len(self.shifts) - 2).astype(int)
        (x, y), (u, v) = cells.T, (places - cells).T[..., None]
        above, below = ((1 - u) * self.shifts[r, x] + u * self.shifts[r, x + 1] for r in (y, y + 1))
        return np.asarray(points + (1 - v) * above + v * below, np.float32)

    def inverse(self, points: Float32Array) -> Float32Array:
        """Move points back, by Newton's method with the slope of the nearest affine map."""
        moved = np.pad(self(NODES), ((0, 0), (0, 1)), constant_values=1)
        back = np.linalg.lstsq(moved, NODES)[0].T
        found = _affine(back, points)
        for _ in range(8):
            found += (points - self(found)) @ back[:, :2].T
        return found

    def then(self, other: "Warp") -> "Warp":
        return Warp.from_nodes(other(self(NODES)))

    def pull(self, image: NDArray[Any], beyond: float = 0) -> NDArray[Any]:
        """Lay an image of the second square, at any size, over the first."""
        side = len(image)
        places = _grid(side) + cv2.resize(self.shifts * (side / SIDE), (side, side))
        return cv2.remap(image, places, None, cv2.INTER_LINEAR, borderValue=(beyond,) * 3)


class Matches(NamedTuple):
    """Patches of one square, and where each correlates best in the other."""

    points: Float32Array
    shifts: Float32Array
    correlation: Float32Array
    margin: Float32Array  # over the best correlation elsewhere


class Registration(NamedTuple):
    """How the first square's skin lies in the second."""

    warp: Warp
    shared: Mask  # the skin that both show, over the first square: (MASK_SIDE, MASK_SIDE)

    def shows(self, points: Float32Array) -> Mask:
        """Tell whether both show the skin at each of the first square's points."""
        x, y = ((points.T + 0.5) * MASK_SIDE / SIDE + 1).clip(0, MASK_SIDE + 1).astype(int)
        return np.asarray(np.pad(self.shared, 1)[y, x])


def register(first: Skin, second: Skin, guess: Warp | None = None) -> Registration | None:
    """Return None unless the two show the same skin. A `guess` saves the coarse steps."""
    return (
        (guess and _refine(first, second, guess, NEAR, FINE))
        or _refine(first, second, _by_keypoints(first, second), WIDE, NEAR, FINE)
        or _refine(first, second, UNMOVED, WIDE, NEAR, FINE)
    )


def _refine(first: Skin, second: Skin, warp: Warp | None, *searches: Search) -> Registration | None:
    for search in searches:
        if not (warp and (fitted := _fit(matches := _match(first, second, warp, search), search))):
            return None
        correction, agree = fitted
        warp = correction.then(warp)
    is_evidence = agree & (matches.margin > DISTINCT) & (_radius(matches.points) < MIDDLE)
    if not warp or is_evidence.sum() < FEWEST_DISTINCT:
        return None
    vouched = _votes(matches.points[agree]) > 0.4 * _votes(matches.points) + 0.01
    return Registration(warp, vouched & _uncovered(first, second, warp, vouched))


def _votes(points: Float32Array) -> Float32Array:
    """Sum a Gaussian around each point. A hand has the colour of skin, but its patches disagree."""
    along = (np.arange(MASK_SIDE) + 0.5) * SIDE / MASK_SIDE
    across, down = np.exp(-0.5 * ((along - points.T[..., None]) / VOTE) ** 2)
    return np.asarray(down.T @ across)


def _uncovered(first: Skin, second: Skin, warp: Warp, vouched: Mask) -> Mask:
    """Mark what is in both photos, and differs by no more than light and lesions explain."""
    ours, theirs = (_resized(skin.brightness, MASK_SIDE) for skin in (first, second))
    inside = _resized(first.in_photo, MASK_SIDE) * warp.pull(_resized(second.in_photo, MASK_SIDE))
    change, weight = warp.pull(theirs) - ours, (vouched & (inside > 0.99)) + np.float32(1e-6)
    for _ in range(2):
        light = cv2.blur(change * weight, (41, 41)) / cv2.blur(weight, (41, 41))
        differs = np.abs(change - light) > COVERED
        weight[differs] = 1e-6
    # What is no larger than a lesion may be one.
    _, patches, sizes, _ = cv2.connectedComponentsWithStats(differs.astype(np.uint8))
    covered = differs & (sizes[patches, cv2.CC_STAT_AREA] > LARGEST_LESION)
    return np.asarray(cv2.erode((~covered & (inside > 0.99)).astype(np.uint8), np.ones((3, 3))) > 0)


def _by_keypoints(first: Skin, second: Skin) -> Warp | None:
    """Find the shift, turn and zoom that most keypoints agree on. It cannot be a reflection."""
    (points, ours), (others, theirs) = first.keypoints, second.keypoints
    if ours is None or theirs is None:
        return None
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(ours, theirs)
    ends = points[[p.queryIdx for p in pairs]], others[[p.trainIdx for p in pairs]]
    matrix, _ = cv2.estimateAffinePartial2D(*ends, ransacReprojThreshold=12, maxIters=5000)
    return None if matrix is None else Warp.from_nodes(_affine(matrix, NODES))


def _match(first: Skin, second: Skin, warp: Warp, search: Search) -> Matches:
    side, patch, reach, step = search
    ours, theirs = first.textures[side], np.pad(warp.pull(second.textures[side]), reach)
    corners = _grid((side - patch) // step + 1).reshape(-1, 2).astype(int) * step
    x, y = (corners + patch // 2).T
    on_skin = [cv2.blur((t != 0).astype(np.float32), (patch, patch)) for t in (ours, theirs)]
    rows = []
    is_usable = np.minimum(on_skin[0][y, x], on_skin[1][y + reach, x + reach]) > 0.4
    for x, y in corners[is_usable].tolist():
        template = ours[y : y + patch, x : x + patch]
        around = theirs[y : y + patch + 2 * reach, x : x + patch + 2 * reach]
        scores = cv2.matchTemplate(around, template, cv2.TM_CCORR) / np.vdot(template, template)
        _, best, _, (u, v) = cv2.minMaxLoc(scores[1:-1, 1:-1])
        peak = (
            u + 1 + _vertex(*scores[v + 1, u : u + 3]),
            v + 1 + _vertex(*scores[v : v + 3, u + 1]),
        )
        scores[max(v - 1, 0) : v + 4, max(u - 1, 0) : u + 4] = -1
        rows.append([x + patch / 2, y + patch / 2, *peak, best, best - scores.max()])
    found, pixel = np.array(rows, np.float32).reshape(-1, 6), SIDE / side
    return Matches(found[:, :2] * pixel - 0.5, (found[:, 2:4] - reach) * pixel, *found[:, 4:].T)


def _vertex(before: float, at: float, after: float) -> float:
    """Place a peak between pixels, by the parabola through three values."""
    return (after - before) / (2 * (2 * max(before, at, after) - before - after) + 1e-6)


def _fit(matches: Matches, search: Search) -> tuple[Warp, Mask] | None:
    """Fit an affine map and a Gaussian process to the matches, and mark those that agree with it.

    They grow from the affine map's inliers: a match joins if the others foretell it."""
    points, usable = matches.points, matches.correlation > LEAST_CORRELATION
    ends, noise = points + matches.shifts, 0.8 * SIDE / search.side
    if usable.sum() < FEWEST_DISTINCT:
        return None
    matrix, _ = cv2.estimateAffine2D(points[usable], ends[usable], ransacReprojThreshold=3 * noise)
    if matrix is None:
        return None
    bends, kernel = ends - _affine(matrix, points), _kernel(points, points)
    agree = usable & (np.hypot(*bends.T) < 3 * noise)
    for _ in range(4):
        used = agree
        inverse = np.linalg.inv(kernel[used][:, used] + noise**2 * np.eye(used.sum()))
        weights = inverse @ bends[used]
        misses = bends - kernel[:, used] @ weights
        misses[used] = weights / inverse.diagonal()[:, None]  # each as if it were left out
        # Far from the others less is foretold, so there a clear match may stray further.
        doubt = BEND**2 - ((kernel[:, used] @ inverse) * kernel[:, used]).sum(axis=1)
        doubt[used] = 1 / inverse.diagonal()
        leeway = 3 * np.sqrt(doubt.clip(min=0)) * (matches.margin > DISTINCT / 3)
        agree = usable & (np.hypot(*misses.T) < np.maximum(3.5 * noise, leeway))
    return Warp.from_nodes(_affine(matrix, NODES) + _kernel(NODES, points[used]) @ weights), agree


def _kernel(points: Float32Array, others: Float32Array) -> Float32Array:
    """Return Matérn's covariance of order 3/2."""
    across, down = (np.subtract.outer(points[:, axis], others[:, axis]) for axis in (0, 1))
    distances = np.sqrt(across**2 + down**2) / BEND_LENGTH
    return np.asarray(BEND**2 * (1 + distances) * np.exp(-distances))


def _affine(matrix: NDArray[Any], points: Float32Array) -> Float32Array:
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2], np.float32)


def _radius(points: Float32Array) -> Float32Array:
    """Return how far points lie from the square's centre, where 1 reaches its edge."""
    return np.asarray(np.linalg.norm(points / (SIDE / 2) - 1, axis=-1))


def blurred(image: NDArray[Any], sigma: float) -> Float32Array:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma))


def _resized(image: NDArray[Any], side: int) -> NDArray[Any]:
    return cv2.resize(
        image, (side, side), interpolation=cv2.INTER_AREA if side < len(image) else cv2.INTER_LINEAR
    )


@cache
def _grid(side: int) -> Float32Array:
    """Return each pixel's x and y: (side, side, 2)."""
    return np.dstack(np.meshgrid(np.arange(side), np.arange(side))).astype(np.float32)


NODES: Float32Array = _grid(SIDE // CELL).reshape(-1, 2) * CELL + np.float32(CELL - 1) / 2
UNMOVED = Warp.from_nodes(NODES)
