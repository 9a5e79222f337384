"""The registration stage: boxes that were drawn on crops move onto the whole photos."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypedDict, cast
from urllib.parse import quote

import numpy as np
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from acnegrade.boxes import Boxes
from acnegrade.cohorts.discovery import PICTURE_MARK
from acnegrade.cohorts.homography import (
    LocalTransform,
    Matrix,
    detail_correlation,
    find_keypoints,
    fit_homography,
    folds_over,
    image_corners,
    resize_matrix,
    to_grey,
    warp_points,
)
from acnegrade.cohorts.photos import Photo, Pixels, read_photos, with_long_side
from acnegrade.files import atomic_write
from acnegrade.runtime import Runtime
from acnegrade.schema import Registration
from acnegrade.store.cache import RecordSegments, cached, photo_key
from acnegrade.store.records import FITS_FILE, Record, read_record, write_record
from acnegrade.store.tables import Label, read_all_boxes, read_facts, read_labels, write_boxes
from acnegrade.text import write_csv

KEYPOINTS = 4000
TOLERANCE = 3  # pixels of the shrunk photo
MEASURES = ("inlier_ratio", "median_error", "scale", "rotation", "mirrored", "agreement")

PANEL_SIDE = 800
CAPTION_HEIGHT = 34
ACCEPTED, REFUSED, BOXES = "#56b4e9", "#e69f00", "#f0e442"
NO_BOXES = Boxes.of()

COLUMNS = ("rater", "photo", "accepted", "reason", "matches", "inliers", *MEASURES, "boxes_lost")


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
    small_crop, small_photo = to_grey(crop, max_side), to_grey(photo, max_side)
    ours, theirs = (find_keypoints(image, KEYPOINTS) for image in (small_crop, small_photo))
    fit = fit_homography(ours, theirs, TOLERANCE, fewest=4)
    found = {"keypoints": len(ours.points), "matches": fit.matches, "inliers": fit.inliers}
    if fit.matrix is None or fit.error is None or folds_over(fit.matrix, small_crop.shape):
        return {"homography": None, **found, **dict.fromkeys(MEASURES)}
    matrix = (
        resize_matrix(small_photo.shape, photo.shape)
        @ fit.matrix
        @ resize_matrix(crop.shape, small_crop.shape)
    )
    motion = LocalTransform.from_matrix(matrix, crop.shape)
    return {
        "homography": np.asarray(matrix / matrix[2, 2]).tolist(),
        **found,
        "inlier_ratio": fit.inliers / fit.matches,
        "median_error": fit.error,
        "scale": motion.scale,
        "rotation": motion.degrees,
        "mirrored": motion.mirrored,
        "agreement": detail_correlation(small_crop, small_photo, fit.matrix, slack=0),
    }


def judge_fit(fit: Record, limits: Registration) -> CropFit:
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


def draw_fit(
    crop: Pixels,
    photo: Pixels,
    fit: CropFit,
    out: Path,
    drawn: Boxes = NO_BOXES,
    moved: Boxes = NO_BOXES,
) -> None:
    """The crop with the boxes as drawn, beside the photo with its outline and the moved boxes."""
    left, right = _panel(crop, drawn), _panel(photo, moved)
    colour = ACCEPTED if fit["accepted"] else REFUSED
    if fit["homography"] is not None:
        outline = warp_points(image_corners(crop.shape), np.array(fit["homography"]))
        points = (outline * right.width / photo.shape[1]).clip(-10 * PANEL_SIDE, 10 * PANEL_SIDE)
        ImageDraw.Draw(right).polygon(points.ravel().tolist(), outline=colour, width=3)
    size = left.width + right.width + 8, max(left.height, right.height) + CAPTION_HEIGHT
    sheet = Image.new("RGB", size)
    sheet.paste(left, (0, CAPTION_HEIGHT))
    sheet.paste(right, (left.width + 8, CAPTION_HEIGHT))
    caption = (
        f"Refused: {fit['reason']}" if fit["reason"] else f"Accepted: {fit['inliers']} inliers"
    )
    ImageDraw.Draw(sheet).text((8, 5), caption, colour, font_size=20)
    (text := PngInfo()).add_text("Comment", PICTURE_MARK)
    kind = "PNG" if out.suffix.lower() == ".png" else "JPEG"
    out.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(out, kind, quality=88, comment=PICTURE_MARK, pnginfo=text)


def _panel(pixels: Pixels, boxes: Boxes) -> Image.Image:
    image = Image.fromarray(with_long_side(pixels, PANEL_SIDE))
    for edges in (boxes.corners.astype(float) * image.width / pixels.shape[1]).tolist():
        ImageDraw.Draw(image).rectangle(edges, outline=BOXES)
    return image


def register_cohort(
    job: Registration,
    runtime: Runtime,
    photos: Path,
    labels: Path,
    drawn: Path,
    intake: Path,
    boxes: Path,
    out: Path,
) -> None:
    whole = {photo.photo: photo for photo in read_photos(photos)}
    by_rater, crops = read_all_boxes(drawn), read_record(intake, "intake")["crops"]
    raters = [rater for rater, by_photo in crops.items() for _ in by_photo]
    pairs = [
        (Photo(**crop), whole[photo])
        for by_photo in crops.values()
        for photo, crop in by_photo.items()
    ]

    def measure(missing: list[tuple[Photo, Photo]]) -> Iterator[Record]:
        return (measure_fit(crop.pixels(), photo.pixels(), job.max_side) for crop, photo in missing)

    items = [(photo_key(photo.sha256, crop.sha256), (crop, photo)) for crop, photo in pairs]
    measured = cached(runtime.cache, "registration", job.max_side, RecordSegments(), items, measure)
    with atomic_write(out) as folder:
        fits: list[Record] = []
        for rater, (crop, photo), measures in zip(raters, pairs, measured, strict=True):
            fit, on_crop, moved = (
                judge_fit(measures, job),
                by_rater[rater].pop(photo.photo),
                NO_BOXES,
            )
            if fit["accepted"]:
                moved = warp_boxes(on_crop, np.array(fit["homography"]), photo.width, photo.height)
                by_rater[rater][photo.photo] = moved
            if job.pictures:
                path = folder / "pictures" / quote(rater, safe=" ") / f"{photo.photo}.jpg"
                draw_fit(crop.pixels(), photo.pixels(), fit, path, on_crop, moved)
            lost = len(on_crop) - len(moved)
            fits.append({"rater": rater, "photo": photo.photo, **fit, "boxes_lost": lost})
        label_of = read_labels(labels, ungraded=True)
        common = common_cohort(label_of, crops, fits)
        write_csv(folder / "fits.csv", COLUMNS, ([row[n] for n in COLUMNS] for row in fits))
        rows = ([photo, label_of[photo]["subject"]] for photo in common)
        write_csv(folder / "common_cohort.csv", ["image", "subject"], rows)
        write_record(folder / FITS_FILE, "registration", {"fits": fits, "common": common})
    write_boxes(boxes, by_rater, read_facts(drawn, "boxes")["reference"])


def common_cohort(
    labels: Mapping[str, Label], raters: Collection[str], fits: Sequence[Record]
) -> list[str]:
    """The photos of the subjects whose every view registered for every rater."""
    accepted = Counter(fit["photo"] for fit in fits if fit["accepted"])
    short = {photo for photo in labels if accepted[photo] < len(raters)}
    subjects = {labels[photo]["subject"] for photo in short} - {None}
    return [p for p, row in labels.items() if p not in short and row["subject"] not in subjects]


def warp_boxes(boxes: Boxes, matrix: Matrix, width: int, height: int) -> Boxes:
    """Each box's four corners are warped, enclosed and clipped. One off the photo is lost."""
    corners = boxes.corners[:, [(0, 1), (0, 3), (2, 1), (2, 3)]].astype(float)  # (boxes, 4, 2)
    # Boxes count from a pixel's edge, and the homography from its middle.
    points = (warp_points(corners - 0.5, matrix) + 0.5).clip(0, (width, height))
    near, far = points.min(axis=1), points.max(axis=1)
    return boxes.with_corners(np.hstack([near, far]))[(far > near).all(axis=1)]
