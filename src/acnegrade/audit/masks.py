"""What each skin mask keeps. Chroma thresholds can reject inflamed and very dark skin."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes, centres
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.store.arrays import Arrays
from acnegrade.store.box_table import read_boxes
from acnegrade.store.tables import write_table


def audit_masks(photos_table: Path, masks_store: Path, boxes_table: Path, out: Path) -> None:
    photos = read_photos(photos_table)
    masks, boxes = Arrays(masks_store, "masks"), read_boxes(boxes_table).by_photo
    ids = [photo.photo for photo in photos]
    coverage, little_skin = (masks.many(name, ids).tolist() for name in ("coverage", "little_skin"))
    rows = []
    for number, photo in enumerate(photos):
        row = {
            "photo": photo.photo,
            "coverage": coverage[number],
            "little_skin": little_skin[number],
        }
        if (lesions := boxes.get(photo.photo)) is not None:
            kept = lesions_kept(masks.one("mask", photo.photo), lesions, photo)
            row |= {"lesions": len(lesions), "lesions_kept": kept}
        rows.append(row)
    write_table(out, "mask_quality", rows)


def lesions_kept(mask: NDArray[np.uint8], boxes: Boxes, photo: Photo) -> int:
    """How many boxes have their centre on the mask."""
    columns, rows = (centres(boxes) / (photo.width, photo.height) * mask.shape[::-1]).astype(int).T
    return int((mask[rows, columns] >= 128).sum())
