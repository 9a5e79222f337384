"""SIFT keypoints, and their matches between two images."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.photos import Pixels, shrunk

RATIO = 0.75
CONTRAST = 0.004  # a tenth of OpenCV's default, which finds next to nothing on skin

Grey = NDArray[np.uint8]


@dataclass(frozen=True)
class Keypoints:
    points: NDArray[np.float32]  # (keypoints, 2): x and y, with (0, 0) the first pixel's middle
    descriptors: NDArray[np.uint8]  # (keypoints, 128)

    def in_a_mirror(self) -> "Keypoints":
        """The same points, described as they would look in a mirror. A descriptor is a 4×4 grid of
        8 directions, laid along the keypoint's own direction: its rows and directions turn over."""
        grids = self.descriptors.reshape(-1, 4, 4, 8)[:, ::-1][..., -np.arange(8)]
        return Keypoints(self.points, grids.reshape(-1, 128))


def grey(pixels: Pixels, max_side: int) -> Grey:
    return np.asarray(cv2.cvtColor(shrunk(pixels, max_side), cv2.COLOR_RGB2GRAY), np.uint8)


def find_keypoints(image: Grey, most: int) -> Keypoints:
    # Without the precise upscaling, every point lies a quarter of a pixel off.
    sift = cv2.SIFT.create(most, contrastThreshold=CONTRAST, enable_precise_upscale=True)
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
    passed = np.flatnonzero(best < RATIO**2 * (distance.min(axis=1) + length))
    passed = passed[np.argsort(best[passed], kind="stable")]
    pairs = np.stack([first.points[passed], second.points[nearest[passed]]], axis=1)
    for image in (0, 1):  # many matches to one point would let a collapsed homography win
        pairs = pairs[np.sort(np.unique(pairs[:, image], axis=0, return_index=True)[1])]
    return pairs
