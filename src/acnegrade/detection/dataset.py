"""Training images and labels in YOLO's layout.

They are copies made by our reader, since Ultralytics rewrites files that it takes for corrupt.
"""

import json
import math
import shutil
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from acnegrade.boxes import Boxes, centres, sizes
from acnegrade.cohorts.photos import Photo, Pixels, with_long_side
from acnegrade.config.jobs import DetectorJob
from acnegrade.files import seed_from
from acnegrade.progress import Progress

PADDING = 114  # Ultralytics' own grey
MIN_VISIBLE = 0.4  # the share of a box that a tile must hold for it to be labelled there


def write_dataset(examples: Sequence[tuple[Photo, Boxes]], job: DetectorJob, folder: Path) -> Path:
    """Write the data set afresh, and return its YAML file."""
    shutil.rmtree(folder, ignore_errors=True)
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    progress = Progress("detector's training images", len(examples))
    with_lesions = []
    for number, (photo, boxes) in enumerate(examples):
        for index, (pixels, labels) in enumerate(training_images(photo, boxes, job)):
            name = f"{number:07d}-{index:04d}"
            Image.fromarray(pixels).save(folder / f"images/{name}.png", compress_level=1)
            (folder / f"labels/{name}.txt").write_text(_yolo_lines(labels, pixels))
            if len(labels):
                with_lesions.append(f"./images/{name}.png")
        progress.advance()
    # Ultralytics insists on a validation pass. The last epoch is kept, so it decides nothing.
    (folder / "check.txt").write_text("\n".join(with_lesions[:2]))
    layout = {"path": str(folder), "train": "images", "val": "check.txt", "names": ["lesion"]}
    (folder / "data.yaml").write_text(json.dumps(layout, ensure_ascii=False), encoding="utf-8")
    return folder / "data.yaml"


def training_images(photo: Photo, boxes: Boxes, job: DetectorJob) -> Iterator[tuple[Pixels, Boxes]]:
    """The photo at the detector's scale: whole, or its tiles with lesions and some without."""
    pixels = with_long_side(photo.pixels(), job.image_size)
    boxes = boxes * scaling(photo, pixels)
    if job.training.tile is None:
        yield pixels, boxes
        return
    rng = np.random.default_rng(seed_from(photo.sha256, job.training.seed))
    for tile, labels in tiles(pixels, boxes, job.training.tile):
        if len(labels) or rng.random() < job.training.empty_tiles:
            yield tile, labels


def scaling(photo: Photo, pixels: Pixels) -> Boxes:
    """The factors that take a photo's boxes to a resized copy of it."""
    x, y = pixels.shape[1] / photo.width, pixels.shape[0] / photo.height
    return np.array([x, y, x, y, 1], np.float32)


def tiles(pixels: Pixels, boxes: Boxes, side: int) -> Iterator[tuple[Pixels, Boxes]]:
    """Square tiles that cover the image, each with its boxes in its own coordinates."""
    short = [(0, max(0, side - length)) for length in pixels.shape[:2]]
    pixels = np.pad(pixels, [*short, (0, 0)], constant_values=PADDING)
    starts = [
        np.linspace(0, length - side, math.ceil(length / side)).round().astype(int)
        for length in pixels.shape[:2]
    ]
    for top, left in product(*starts):
        inside = (boxes - np.array([left, top, left, top, 0], np.float32)).clip(0, side)
        centred = ((centres(boxes) - (left, top)) // side == 0).all(axis=1)
        visible = sizes(inside).prod(axis=1) >= MIN_VISIBLE * sizes(boxes).prod(axis=1)
        yield pixels[top : top + side, left : left + side], inside[centred | visible]


def _yolo_lines(boxes: Boxes, pixels: Pixels) -> str:
    size = np.array(pixels.shape[1::-1])
    rows = np.hstack([centres(boxes) / size, sizes(boxes) / size]).clip(0, 1)
    return "".join("0 {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*row) for row in rows)
