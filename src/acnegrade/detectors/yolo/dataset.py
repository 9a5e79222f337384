"""Training images and labels in YOLO's layout.

They are copies made by our reader, since Ultralytics rewrites files that it takes for corrupt.
"""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from acnegrade.boxes import Boxes, assign_types, count_by_type
from acnegrade.cohorts.photos import Pixels
from acnegrade.detectors.model import Example
from acnegrade.detectors.yolo.detect import PADDING, scale_photo, tile_starts
from acnegrade.detectors.yolo.spec import Yolo
from acnegrade.files import seed_from
from acnegrade.progress import Progress

MIN_VISIBLE = 0.4  # the share of a box that a tile must hold for it to be labelled there


def write_dataset(
    examples: Sequence[Example],
    types: Sequence[str],
    spec: Yolo,
    zooms: Mapping[str, float | None],
    folder: Path,
) -> Path:
    """Write the data set afresh, and return its YAML file. With no `types` it has one class."""
    shutil.rmtree(folder, ignore_errors=True)
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    progress = Progress("detector's training images", len(examples))
    with_lesions = []
    for number, example in enumerate(examples):
        images = _training_images(example, spec, zooms[example.cohort])
        for index, (pixels, labels) in enumerate(images):
            name = f"{number:07d}-{index:04d}"
            Image.fromarray(pixels).save(folder / f"images/{name}.png", compress_level=1)
            (folder / f"labels/{name}.txt").write_text(_yolo_lines(labels, pixels, types))
            if len(labels):
                with_lesions.append(f"./images/{name}.png")
        progress.advance()
    # Ultralytics insists on a validation pass. The last epoch is kept, so it decides nothing.
    (folder / "check.txt").write_text("\n".join(with_lesions[:2]))
    names = list(types) or ["lesion"]
    layout = {"path": str(folder), "train": "images", "val": "check.txt", "names": names}
    (folder / "data.yaml").write_text(json.dumps(layout, ensure_ascii=False), encoding="utf-8")
    return folder / "data.yaml"


def _training_images(
    example: Example, spec: Yolo, zoom: float | None
) -> Iterator[tuple[Pixels, Boxes]]:
    """Yield the photo at the detector's scale: whole, or its tiles with lesions and a few more."""
    pixels, factors = scale_photo(example.photo, spec.image_size, zoom)
    boxes = example.boxes.times(*factors)
    if spec.training.tile is None and zoom is None:
        yield pixels, boxes
        return
    rng = np.random.default_rng(seed_from(example.photo.sha256, spec.training.seed))
    for tile, labels in tiles(pixels, boxes, spec.training.tile or spec.image_size):
        if len(labels) or rng.random() < spec.training.empty_tiles:
            yield tile, labels


def tiles(pixels: Pixels, boxes: Boxes, side: int) -> Iterator[tuple[Pixels, Boxes]]:
    """Yield square tiles that cover the image, each with its boxes in its own coordinates."""
    short = [(0, max(0, side - length)) for length in pixels.shape[:2]]
    pixels = np.pad(pixels, [*short, (0, 0)], constant_values=PADDING)
    for top, left in product(*(tile_starts(length, side) for length in pixels.shape[:2])):
        corners = boxes.corners - np.array([left, top] * 2, np.float32)
        inside = boxes.with_corners(corners.clip(0, side))
        centred = ((boxes.centres - (left, top)) // side == 0).all(axis=1)
        visible = inside.areas >= MIN_VISIBLE * boxes.areas
        yield pixels[top : top + side, left : left + side], inside[centred | visible]


def _yolo_lines(boxes: Boxes, pixels: Pixels, types: Sequence[str]) -> str:
    size = np.array(pixels.shape[1::-1])
    rows = np.hstack([boxes.centres / size, boxes.sizes / size]).clip(0, 1)
    classes = (types.index(name) if types else 0 for name in boxes.lesion_type)
    return "".join(map("{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format, classes, *rows.T))


def with_guessed_types(
    drawn: Boxes, found: Boxes, types: Sequence[str], counts: dict[str, int]
) -> Boxes:
    """YOLO cannot train on a box of no class, so such a box takes the type of the detections on it,
    as far as the photo's typed `counts` allow. The rater's own types stay."""
    unknown = ~drawn.have_type(types)
    classes = found.lesion_type[:, None] == np.array(types, object)
    votes = (drawn[unknown].iou(found) + 1e-6) * found.confidence @ classes + 1e-12
    left = None
    if counts.keys() >= set(types):
        left = [max(counts[name] - typed, 0) for name, typed in count_by_type(drawn, types).items()]
    guessed = assign_types(drawn[unknown], votes / votes.sum(1, keepdims=True), types, left)
    names = drawn.lesion_type.copy()
    names[unknown] = guessed.lesion_type
    return replace(drawn, lesion_type=names)
