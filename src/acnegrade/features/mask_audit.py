"""What each skin mask keeps. Chroma thresholds can reject inflamed and very dark skin."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.store.arrays import Arrays
from acnegrade.store.tables import read_boxes, write_table


def audit_masks(photos: Path, masks: Path, boxes: Path, out: Path) -> None:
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


def lesions_kept(mask: NDArray[np.uint8], boxes: Boxes, photo: Photo) -> int:
    """How many boxes have their centre on the mask."""
    columns, rows = (boxes.centres / (photo.width, photo.height) * mask.shape[::-1]).astype(int).T
    return int((mask[rows, columns] >= 128).sum())
