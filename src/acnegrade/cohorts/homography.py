"""Aligning two images by their SIFT keypoints, and how well their fine detail then agrees.

Keypoints alone can be fooled: a clinic's backdrop, or a pair of eyes, fits on many photos. The
pores and spots of the skin between them do not.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.photos import Pixels, shrunk

LOWE_RATIO = 0.75
SIFT_CONTRAST = 0.004  # a tenth of OpenCV's default, which finds next to nothing on skin

GreyImage = NDArray[np.uint8]

Matrix = NDArray[np.float64]  # (3, 3)

DETAIL_SIDE = 384
BLOCK_SIDE = 24
MIN_FOCUS_BLOCKS = 6  # blocks
MIN_DETAIL = 0.15  # grey levels of detail, below which a block tells nothing


@dataclass(frozen=True)
class Keypoints:
    points: NDArray[np.float32]  # (keypoints, 2): x and y, with (0, 0) the first pixel's middle
    descriptors: NDArray[np.uint8]  # (keypoints, 128)

    def mirrored(self) -> "Keypoints":
        """The same points, described as they would look in a mirror. A descriptor is a 4×4 grid of
        8 directions, laid along the keypoint's own direction: its rows and directions turn over."""
        grids = self.descriptors.reshape(-1, 4, 4, 8)[:, ::-1][..., -np.arange(8)]
        return Keypoints(self.points, grids.reshape(-1, 128))


def to_grey(pixels: Pixels, max_side: int) -> GreyImage:
    return np.asarray(cv2.cvtColor(shrunk(pixels, max_side), cv2.COLOR_RGB2GRAY), np.uint8)


def find_keypoints(image: GreyImage, most: int) -> Keypoints:
    # Without the precise upscaling, every point lies a quarter of a pixel off.
    sift = cv2.SIFT.create(most, contrastThreshold=SIFT_CONTRAST, enable_precise_upscale=True)
    found, descriptors = sift.detectAndCompute(image, None)
    if not found:
        return Keypoints(np.empty((0, 2), np.float32), np.empty((0, 128), np.uint8))
    # Their order varies with the threads that found them, and RANSAC draws by position.
    order = np.lexsort(np.array([(k.angle, k.size, *k.pt) for k in found]).T)
    points = np.array([keypoint.pt for keypoint in found], np.float32)
    return Keypoints(points[order], np.asarray(descriptors, np.uint8)[order])


def matched_points(first: Keypoints, second: Keypoints) -> NDArray[np.float32]:
    """The pairs that pass the ratio test, each point used once: (matches, 2 images, x and y)."""
    if not len(first.points) or len(second.points) < 2:
        return np.empty((0, 2, 2), np.float32)
    ours, theirs = first.descriptors.astype(np.float32), second.descriptors.astype(np.float32)
    distance = ours @ (-2 * theirs.T)
    distance += (theirs**2).sum(axis=1)
    rows, nearest, length = np.arange(len(ours)), distance.argmin(axis=1), (ours**2).sum(axis=1)
    best = distance[rows, nearest] + length
    distance[rows, nearest] = np.inf
    passed = np.flatnonzero(best < LOWE_RATIO**2 * (distance.min(axis=1) + length))
    passed = passed[np.argsort(best[passed], kind="stable")]
    pairs = np.stack([first.points[passed], second.points[nearest[passed]]], axis=1)
    for image in (0, 1):  # many matches to one point would let a collapsed homography win
        places = pairs[:, image] @ [1, 1j]
        pairs = pairs[np.sort(np.unique(places, return_index=True)[1])]
    return pairs


@dataclass(frozen=True)
class HomographyFit:
    matches: int
    pairs: NDArray[np.float32]  # the inliers: (inliers, 2 images, x and y)
    error: float | None = None  # the inliers' median, in the second image's pixels
    matrix: Matrix | None = None

    @property
    def inliers(self) -> int:
        return len(self.pairs)


def fit_homography(
    first: Keypoints, second: Keypoints, tolerance: float, fewest: int
) -> HomographyFit:
    """The better of a straight and a mirrored fit. With under `fewest` matches none is tried."""
    straight = _ransac(matched_points(first, second), tolerance, fewest)
    mirrored = matched_points(first.mirrored(), second)
    if len(mirrored) <= straight.inliers:
        return straight
    return max(straight, _ransac(mirrored, tolerance, fewest), key=lambda fit: fit.inliers)


def _ransac(pairs: NDArray[np.float32], tolerance: float, fewest: int) -> HomographyFit:
    if len(pairs) < max(fewest, 4):
        return HomographyFit(len(pairs), pairs[:0])
    # Draw only as often as it takes to hit a fit of `fewest` inliers, 99.5 times in 100.
    draws = min(2000, math.ceil(-math.log(0.005) * (len(pairs) / fewest) ** 4))
    # OpenCV's RANSAC starts from a fixed seed of its own on every call.
    matrix, chosen = cv2.findHomography(
        pairs[:, 0], pairs[:, 1], cv2.RANSAC, tolerance, None, draws
    )
    if matrix is None or not np.isfinite(matrix).all() or np.linalg.cond(matrix) > 1e12:
        return HomographyFit(len(pairs), pairs[:0])
    matrix = np.asarray(matrix, np.float64)
    inliers = pairs[chosen.ravel() > 0]
    errors = np.linalg.norm(warp_points(inliers[:, 0], matrix) - inliers[:, 1], axis=1)
    return HomographyFit(
        len(pairs), inliers, float(np.median(errors)) if len(errors) else None, matrix
    )


def warp_points(points: NDArray[np.floating], matrix: Matrix) -> NDArray[np.float64]:
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return np.asarray(moved[..., :2] / moved[..., 2:])


def resize_matrix(shape: tuple[int, ...], new_shape: tuple[int, ...]) -> Matrix:
    """Where resizing takes the middles of pixels."""
    y, x = new_shape[0] / shape[0], new_shape[1] / shape[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


@dataclass(frozen=True)
class LocalTransform:
    """What a homography does at the middle of its first image."""

    scale: float
    degrees: float
    mirrored: bool

    @classmethod
    def from_matrix(cls, matrix: Matrix, shape: tuple[int, ...]) -> "LocalTransform":
        middle = np.array([shape[1], shape[0]]) / 2
        origin, right, down = warp_points(middle + np.array([(0, 0), (1, 0), (0, 1)]), matrix)
        (a, c), (b, d) = right - origin, down - origin
        area = float(a * d - b * c)
        return cls(math.sqrt(abs(area)), math.degrees(math.atan2(c - b, a + d)), area < 0)


def image_corners(shape: tuple[int, ...]) -> NDArray[np.float64]:
    height, width = shape[:2]
    return np.asarray(np.array([(0, 0), (width, 0), (width, height), (0, height)]) - 0.5)


def folds_over(matrix: Matrix, shape: tuple[int, ...]) -> bool:
    """Whether it stretches one corner far more than another, as no crop or second shot does."""
    depths = (image_corners(shape) @ matrix[2, :2] + matrix[2, 2]) * np.sign(matrix[2, 2])
    return bool(depths.min() < 0.5 * depths.max())


def detail_correlation(
    first: GreyImage, second: GreyImage, matrix: Matrix, slack: int, focus: GreyImage | None = None
) -> float:
    """The median, over blocks of the overlap, of the detail's correlation. Each block may shift by
    `slack` pixels to find its match. Where the mask `focus` covers enough of the first picture's
    blocks, those must agree by themselves too."""
    ours, theirs, shared = _aligned(first, second, matrix)
    scores, in_focus = [], []
    height, width = shared.shape
    focus = shared if focus is None else np.asarray(cv2.resize(focus, (width, height)), np.uint8)
    for top in range(slack, height - BLOCK_SIDE - slack + 1, BLOCK_SIDE):
        for left in range(slack, width - BLOCK_SIDE - slack + 1, BLOCK_SIDE):
            block = np.s_[top : top + BLOCK_SIDE, left : left + BLOCK_SIDE]
            near = np.s_[
                top - slack : top + BLOCK_SIDE + slack, left - slack : left + BLOCK_SIDE + slack
            ]
            detail = min(cv2.meanStdDev(image[block])[1].item() for image in (ours, theirs))
            if detail > MIN_DETAIL and shared[near].all():
                fits = cv2.matchTemplate(theirs[near], ours[block], cv2.TM_CCOEFF_NORMED)
                scores.append(fits.max())
                in_focus += scores[-1:] if focus[block].all() else []
    overall = float(np.median(scores)) if len(scores) >= 4 else 0.0
    return (
        min(overall, float(np.median(in_focus))) if len(in_focus) >= MIN_FOCUS_BLOCKS else overall
    )


def _aligned(
    first: GreyImage, second: GreyImage, matrix: Matrix
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.uint8]]:
    """Both pictures' detail in the first's frame, at a scale that both have; and the overlap."""
    scale = LocalTransform.from_matrix(matrix, first.shape).scale
    zoom = min(1, DETAIL_SIDE / max(first.shape), scale)
    ours, theirs = _shrunk(first, zoom), _shrunk(second, min(1, zoom / scale))
    back = (
        resize_matrix(second.shape, theirs.shape) @ matrix @ resize_matrix(ours.shape, first.shape)
    )

    def pulled(image: GreyImage) -> GreyImage:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpPerspective(image, back, ours.shape[::-1], flags=flags), np.uint8)

    return _detail(ours), _detail(pulled(theirs)), pulled(np.ones_like(theirs))


def _shrunk(image: GreyImage, zoom: float) -> GreyImage:
    size = [max(1, round(side * zoom)) for side in image.shape[::-1]]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


def _detail(image: GreyImage) -> NDArray[np.float32]:
    levels = image.astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(levels, (0, 0), sigma) for sigma in (0.8, 2))
    return np.asarray(fine - coarse, np.float32)
