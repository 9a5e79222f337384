"""Running a YOLO model over photos, in tiles where they are large."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo, Pixels
from acnegrade.detectors.yolo.dataset import PADDING
from acnegrade.detectors.yolo.scaling import as_seen, tile_shares
from acnegrade.detectors.yolo.spec import Yolo
from acnegrade.detectors.yolo.trained import STRIDE, Rows, TrainedYolo
from acnegrade.runtime import Runtime


def detect(
    photos: list[Photo], spec: Yolo, zoom: float | None, model: TrainedYolo, runtime: Runtime
) -> Iterator[Boxes]:
    """Find each photo's boxes, down to the confidence floor."""

    def look(pixels: Pixels) -> Rows:
        # A zoomed tile is padded here, or it would be rescaled.
        side = spec.image_size if zoom is None else max(pixels.shape[:2])
        short = [(0, -length % STRIDE if zoom else 0) for length in pixels.shape[:2]]
        pixels = np.pad(pixels, [*short, (0, 0)], constant_values=PADDING)
        return model.look(pixels, side, spec)

    scaled = runtime.prefetch(lambda photo: as_seen(photo, spec.image_size, zoom), photos)
    for photo, (pixels, factors) in zip(photos, scaled, strict=True):
        rows = in_tiles(look, pixels, spec.image_size)[: spec.max_boxes]
        boxes = Boxes.of(rows[:, :5], (model.names[int(n)] for n in rows[:, 5])).over(*factors)
        boxes = boxes.at(boxes.corners.clip(0, [photo.width, photo.height] * 2))
        yield boxes[boxes.sizes.min(axis=1) > 0]


def in_tiles(look: Callable[[Pixels], Rows], pixels: Pixels, side: int) -> Rows:
    """What overlapping tiles show, most confident first. A box counts in the tile where it is
    farthest from an edge, so a lesion on a seam is seen whole, and once."""
    down, across = (tile_shares(length, side, side // 5) for length in pixels.shape[:2])
    kept = []
    for (top, low, high), (left, start, end) in product(down, across):
        rows = look(pixels[top : top + side, left : left + side])
        rows = rows + np.array([left, top, left, top, 0, 0], np.float32)
        x, y = Boxes.of(rows[:, :5]).centres.T
        kept.append(rows[(start <= x) & (x < end) & (low <= y) & (y < high)])
    rows = np.concatenate(kept)
    return rows[np.argsort(-rows[:, 4], kind="stable")]
