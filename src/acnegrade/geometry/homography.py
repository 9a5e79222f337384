"""A homography between two images' keypoints, and what it does to a picture."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.geometry.keypoints import Keypoints, matched_points

Matrix = NDArray[np.float64]  # (3, 3)


@dataclass(frozen=True)
class Fit:
    matches: int
    pairs: NDArray[np.float32]  # the inliers: (inliers, 2 images, x and y)
    error: float | None = None  # the inliers' median, in the second image's pixels
    matrix: Matrix | None = None

    @property
    def inliers(self) -> int:
        return len(self.pairs)


def fit_homography(first: Keypoints, second: Keypoints, tolerance: float, fewest: int) -> Fit:
    """The better of a straight and a mirrored fit. With under `fewest` matches none is tried."""
    straight = _ransac(matched_points(first, second), tolerance, fewest)
    mirrored = matched_points(first.in_a_mirror(), second)
    if len(mirrored) <= straight.inliers:
        return straight
    return max(straight, _ransac(mirrored, tolerance, fewest), key=lambda fit: fit.inliers)


def _ransac(pairs: NDArray[np.float32], tolerance: float, fewest: int) -> Fit:
    if len(pairs) < max(fewest, 4):
        return Fit(len(pairs), pairs[:0])
    # OpenCV's RANSAC starts from a fixed seed of its own on every call.
    matrix, chosen = cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.RANSAC, tolerance)
    if matrix is None or not np.isfinite(matrix).all() or np.linalg.cond(matrix) > 1e12:
        return Fit(len(pairs), pairs[:0])
    matrix = np.asarray(matrix, np.float64)
    inliers = pairs[chosen.ravel() > 0]
    errors = np.linalg.norm(warped(inliers[:, 0], matrix) - inliers[:, 1], axis=1)
    return Fit(len(pairs), inliers, float(np.median(errors)) if len(errors) else None, matrix)


def warped(points: NDArray[np.floating], matrix: Matrix) -> NDArray[np.float64]:
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return np.asarray(moved[..., :2] / moved[..., 2:])


def resizing(shape: tuple[int, ...], new_shape: tuple[int, ...]) -> Matrix:
    """Where resizing takes the middles of pixels."""
    y, x = new_shape[0] / shape[0], new_shape[1] / shape[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


@dataclass(frozen=True)
class Motion:
    """What a homography does at the middle of its first image."""

    scale: float
    degrees: float
    mirrored: bool

    @classmethod
    def from_matrix(cls, matrix: Matrix, shape: tuple[int, ...]) -> "Motion":
        middle = np.array([shape[1], shape[0]]) / 2
        origin, right, down = warped(middle + np.array([(0, 0), (1, 0), (0, 1)]), matrix)
        (a, c), (b, d) = right - origin, down - origin
        area = float(a * d - b * c)
        return cls(math.sqrt(abs(area)), math.degrees(math.atan2(c - b, a + d)), area < 0)


def corners(shape: tuple[int, ...]) -> NDArray[np.float64]:
    height, width = shape[:2]
    return np.asarray(np.array([(0, 0), (width, 0), (width, height), (0, height)]) - 0.5)


def folds_over(matrix: Matrix, shape: tuple[int, ...]) -> bool:
    """Whether it stretches one corner far more than another, as no crop or second shot does."""
    depths = (corners(shape) @ matrix[2, :2] + matrix[2, 2]) * np.sign(matrix[2, 2])
    return bool(depths.min() < 0.5 * depths.max())
