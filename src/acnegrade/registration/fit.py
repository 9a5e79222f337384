"""One crop's place on its photo, and whether to trust it."""

from collections.abc import Iterator
from typing import TypedDict, cast

import numpy as np

from acnegrade.cohorts.photos import Pixels
from acnegrade.config.schema import Registration
from acnegrade.geometry.agreement import agreement
from acnegrade.geometry.homography import Motion, fit_homography, folds_over, resizing
from acnegrade.geometry.keypoints import find_keypoints, grey
from acnegrade.store.records import Record

KEYPOINTS = 4000
TOLERANCE = 3  # pixels of the shrunk photo
MEASURES = ("inlier_ratio", "median_error", "scale", "rotation", "mirrored", "agreement")


class CropFit(TypedDict):
    accepted: bool
    reason: str | None  # why it is refused
    homography: list[list[float]] | None  # from the crop's pixels to the photo's
    keypoints: int
    matches: int
    inliers: int
    # These are None where there is no homography.
    inlier_ratio: float | None
    median_error: float | None
    scale: float | None
    rotation: float | None
    mirrored: bool | None
    agreement: float | None


def measure_fit(crop: Pixels, photo: Pixels, max_side: int) -> Record:
    """All of a `CropFit` but the verdict, so that new limits need no new measuring."""
    small_crop, small_photo = grey(crop, max_side), grey(photo, max_side)
    ours, theirs = (find_keypoints(image, KEYPOINTS) for image in (small_crop, small_photo))
    fit = fit_homography(ours, theirs, TOLERANCE, fewest=4)
    found = {"keypoints": len(ours.points), "matches": fit.matches, "inliers": fit.inliers}
    if fit.matrix is None or fit.error is None or folds_over(fit.matrix, small_crop.shape):
        return {"homography": None, **found, **dict.fromkeys(MEASURES)}
    matrix = (
        resizing(small_photo.shape, photo.shape)
        @ fit.matrix
        @ resizing(crop.shape, small_crop.shape)
    )
    motion = Motion.from_matrix(matrix, crop.shape)
    return {
        "homography": np.asarray(matrix / matrix[2, 2]).tolist(),
        **found,
        "inlier_ratio": fit.inliers / fit.matches,
        "median_error": fit.error,
        "scale": motion.scale,
        "rotation": motion.degrees,
        "mirrored": motion.mirrored,
        "agreement": agreement(small_crop, small_photo, fit.matrix, slack=0),
    }


def judged(fit: Record, limits: Registration) -> CropFit:
    reason = next(_refusals(fit, limits), None)
    return cast(CropFit, {"accepted": reason is None, "reason": reason, **fit})


def _refusals(fit: Record, limits: Registration) -> Iterator[str]:
    """The most telling reason comes first."""
    if fit["keypoints"] < limits.min_matches:
        yield f"the crop is blank: it has {fit['keypoints']} keypoints, so too few matches"
    if fit["matches"] < limits.min_matches:
        yield f"too few matches: {fit['matches']}, under {limits.min_matches}"
    if fit["inliers"] < limits.min_inliers:
        yield f"too few inliers: {fit['inliers']}, under {limits.min_inliers}"
    if fit["homography"] is None:
        yield "the matches fit no plausible homography"
        return
    if fit["mirrored"]:
        yield "the crop is mirrored: it fits the photo only by a reflection"
    if fit["inlier_ratio"] < limits.min_inlier_ratio:
        yield f"the inlier ratio is {fit['inlier_ratio']:.2f}, under {limits.min_inlier_ratio:g}"
    if fit["median_error"] > limits.max_error:
        yield f"the median error is {fit['median_error']:.1f} pixels, over {limits.max_error:g}"
    if not limits.scale[0] <= fit["scale"] <= limits.scale[1]:
        yield "the scale is {:.2f}, outside the setting `registration.scale`, {:g} to {:g}".format(
            fit["scale"], *limits.scale
        )
    if abs(fit["rotation"]) > limits.max_rotation:
        yield f"the rotation is {fit['rotation']:.0f} degrees, over {limits.max_rotation:g}"
    if fit["agreement"] < limits.min_agreement:
        yield (
            f"the aligned pictures agree by {fit['agreement']:.2f}, under "
            f"{limits.min_agreement:g}: the crop is from another shot"
        )
