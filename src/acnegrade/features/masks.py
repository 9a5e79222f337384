"""The masks stage: adaptive facial skin segmentation (AFSS), from chroma thresholds."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo, Pixels, read_photos, resized, shrunk
from acnegrade.runtime import Runtime
from acnegrade.schema import Mask
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.cache import ArraySegments, Cache, cached
from acnegrade.store.records import Record
from acnegrade.store.tables import read_boxes, write_table
from acnegrade.versions import STAGES

MASK_SIDE = 512  # masks are stored on one square grid, whatever the photo's shape

Alpha = NDArray[np.uint8]  # (MASK_SIDE, MASK_SIDE): 255 on skin, 0 off it


def make_masks(job: Mask, runtime: Runtime, photos: Path, out: Path) -> None:
    cohort = read_photos(photos)
    rows: Iterator[dict[str, NDArray[Any]]] = (
        {
            "mask": mask,
            "coverage": np.asarray(mask.mean() / 255, np.float32),
            "little_skin": np.asarray(has_little_skin(mask, job)),
        }
        for mask in cached_masks(cohort, job, runtime, runtime.cache)
    )
    write_arrays(out, "masks", [photo.photo for photo in cohort], rows, recipe=mask_recipe(job))


def cached_masks(
    photos: Sequence[Photo], settings: Mask, runtime: Runtime, cache: Cache
) -> Iterator[Alpha]:
    return cached(
        cache,
        "masks",
        settings.model_dump(exclude={"background", "min_coverage"}),
        ArraySegments(),
        [(photo.sha256, photo) for photo in photos],
        lambda missing: runtime.prefetch(lambda photo: compute_mask(photo, settings), missing),
    )


def compute_mask(photo: Photo, settings: Mask) -> Alpha:
    return skin_mask(photo.pixels(settings.max_side), settings)


def skin_mask(pixels: Pixels, settings: Mask) -> Alpha:
    if settings.mode == "none":
        return np.full((MASK_SIDE, MASK_SIDE), 255, np.uint8)
    ycrcb = cv2.cvtColor(shrunk(pixels, settings.max_side), cv2.COLOR_RGB2YCrCb)
    lower, upper = np.array([(0, 255), settings.cr, settings.cb]).T.copy()
    skin = cv2.inRange(ycrcb, lower, upper)
    skin = cv2.morphologyEx(skin, cv2.MORPH_OPEN, np.ones((settings.opening,) * 2, np.uint8))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * settings.dilation + 1,) * 2)
    skin = cv2.dilate(skin, disc)
    if settings.mode == "afss_filled":
        outlines, _ = cv2.findContours(skin, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(skin, outlines, -1, (255,), cv2.FILLED)
    if settings.feather:
        skin = cv2.GaussianBlur(skin, (0, 0), settings.feather)
    return resized(np.asarray(skin, np.uint8), MASK_SIDE, MASK_SIDE)


def masked(pixels: Pixels, mask: Alpha, background: int) -> Pixels:
    """Lay the photo's skin over a plain grey."""
    height, width, _ = pixels.shape
    alpha = resized(mask, width, height)[..., None] / np.float32(255)
    return np.asarray(np.rint(alpha * pixels + (1 - alpha) * background), np.uint8)


def has_little_skin(mask: Alpha, settings: Mask) -> bool:
    return bool(mask.mean() / 255 < settings.min_coverage)


def mask_recipe(settings: Mask) -> Record:
    """Return all that decides what a masked photo looks like."""
    return {
        **settings.model_dump(mode="json", exclude={"min_coverage"}),
        "version": STAGES["masks"],
    }


def audit_masks(photos: Path, masks: Path, boxes: Path, out: Path) -> None:
    """Tell what each mask keeps. Chroma thresholds can reject inflamed and very dark skin."""
    store, annotated, scanned = Arrays(masks, "masks"), read_boxes(boxes), read_photos(photos)
    ids = [photo.photo for photo in scanned]
    coverages, sparse = (store.many(name, ids).tolist() for name in ("coverage", "little_skin"))
    rows = []
    for photo, coverage, little_skin in zip(scanned, coverages, sparse, strict=True):
        row = {"photo": photo.photo, "coverage": coverage, "little_skin": little_skin}
        if (lesions := annotated.get(photo.photo)) is not None:
            kept = lesions_kept(store.one("mask", photo.photo), lesions, photo)
            row |= {"lesions": len(lesions), "lesions_kept": kept}
        rows.append(row)
    write_table(out, "mask_quality", rows)


def lesions_kept(mask: Alpha, boxes: Boxes, photo: Photo) -> int:
    """Count the boxes that have their centre on the mask."""
    columns, rows = (boxes.centres / (photo.width, photo.height) * mask.shape[::-1]).astype(int).T
    return int((mask[rows, columns] >= 128).sum())
