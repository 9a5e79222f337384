"""Whether two photos are one shot, two shots of one face, or neither."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.photos import Pixels, resized, shrunk
from acnegrade.geometry.agreement import agreement
from acnegrade.geometry.homography import Motion, fit_homography, folds_over
from acnegrade.geometry.keypoints import Grey, Keypoints, find_keypoints, grey
from acnegrade.store.records import Record

SIDE = 384
KEYPOINTS = 600
SKIN_SIDE = 96
SKIN_YCRCB = np.array([0, 137, 77]), np.array([255, 255, 127])
TOLERANCE = 3  # pixels
MIN_INLIERS = 12
SCALES = (0.2, 5)
# A copy agrees just where the homography puts it. Between two shots the head moves.
COPY_SLACK, COPY_AGREEMENT = 1, 0.85
FACE_SLACK, FACE_AGREEMENT = 6, 0.55


@dataclass(frozen=True)
class MatchablePhoto:
    """All that matching needs of a photo."""

    image: Grey
    keypoints: Keypoints
    skin: NDArray[np.uint8]  # (SKIN_SIDE, SKIN_SIDE), by colour; it misses very dark skin

    @classmethod
    def from_pixels(cls, pixels: Pixels) -> "MatchablePhoto":
        pixels = shrunk(pixels, SIDE)
        colours = cv2.cvtColor(resized(pixels, SKIN_SIDE, SKIN_SIDE), cv2.COLOR_RGB2YCrCb)
        skin = cv2.inRange(cv2.blur(colours, (3, 3)), *SKIN_YCRCB)
        image = grey(pixels, SIDE)
        return cls(image, find_keypoints(image, KEYPOINTS), np.asarray(skin, np.uint8))

    def on_skin(self, points: NDArray[np.float32]) -> NDArray[np.bool_]:
        cells = (points / self.image.shape[::-1] * SKIN_SIDE).astype(int).clip(0, SKIN_SIDE - 1)
        return np.asarray(self.skin[cells[:, 1], cells[:, 0]] > 0)

    def packed(self) -> NDArray[np.uint8]:
        shape = np.array([*self.image.shape, len(self.keypoints.points)], np.int32)
        parts = shape, self.keypoints.points, self.keypoints.descriptors, self.skin, self.image
        return np.frombuffer(b"".join(part.tobytes() for part in parts), np.uint8)

    @classmethod
    def unpacked(cls, data: NDArray[np.uint8]) -> "MatchablePhoto":
        height, width, count = data[:12].view(np.int32)
        ends = np.cumsum([8 * count, 128 * count, SKIN_SIDE**2])
        points, descriptors, skin, image = np.split(data[12:], ends)
        keypoints = Keypoints(points.view(np.float32).reshape(-1, 2), descriptors.reshape(-1, 128))
        return cls(image.reshape(height, width), keypoints, skin.reshape(SKIN_SIDE, SKIN_SIDE))


def confirm(first: MatchablePhoto, second: MatchablePhoto) -> Record:
    """The pair's `kind`, which is empty for unrelated photos, and the evidence.

    Two patients before one backdrop fit well too. So the evidence must come from the skin.
    """
    fit = fit_homography(first.keypoints, second.keypoints, TOLERANCE, MIN_INLIERS)
    verdict = {"kind": "", "inliers": fit.inliers, "agreement": 0.0}
    if fit.matrix is None or fit.inliers < MIN_INLIERS or folds_over(fit.matrix, first.image.shape):
        return verdict
    if not SCALES[0] < Motion.from_matrix(fit.matrix, first.image.shape).scale < SCALES[1]:
        return verdict
    strict = agreement(first.image, second.image, fit.matrix, COPY_SLACK, first.skin)
    if strict >= COPY_AGREEMENT:
        return verdict | {"kind": "near", "agreement": strict}
    loose = agreement(first.image, second.image, fit.matrix, FACE_SLACK, first.skin)
    on_skin = (first.on_skin(fit.pairs[:, 0]) & second.on_skin(fit.pairs[:, 1])).sum()
    same_face = loose >= FACE_AGREEMENT or on_skin >= max(MIN_INLIERS, fit.inliers / 2)
    return verdict | {"kind": "same_face" if same_face else "", "agreement": loose}
