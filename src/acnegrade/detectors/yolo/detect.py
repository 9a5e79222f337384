"""Running a trained YOLO over photos, in tiles where they are large.

Images are framed and boxes are picked as Ultralytics does it, which an exported bundle cannot ask.
Unlike Ultralytics, this never drops boxes for lack of time.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise, product
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo, Pixels, with_long_side
from acnegrade.detectors.yolo.spec import Yolo
from acnegrade.errors import UserError
from acnegrade.networks.network import Network
from acnegrade.runtime import Runtime

if TYPE_CHECKING:
    from acnegrade.detectors.yolo.network import FusedYolo


STRIDE = 32  # an image's sides are multiples of this, or of the model's own stride
MOST_CANDIDATES = 30_000
MAX_SIDE = 16384
PADDING = 114  # Ultralytics' own grey

Rows = NDArray[np.float32]  # (boxes, 6): the corners, the confidence and the class


class TrainedYolo:
    def __init__(self, weights: Path, names: Sequence[str], runtime: Runtime) -> None:
        """`weights` is a checkpoint, or its plain twin. `names` are its classes."""

        @cache
        def load() -> "FusedYolo":
            from acnegrade.detectors.yolo.network import FusedYolo, open_model, open_plain

            model = open_model(weights) if weights.suffix == ".pt" else open_plain(weights)
            return FusedYolo(model, runtime.torch_device())

        self.names = names
        self._candidates = Network("candidates", [weights], lambda: load().candidates(), runtime)
        self._framing = Network("framing", [weights], lambda: load().framing(), runtime)

    def predict(self, pixels: Pixels, side: int, spec: Yolo) -> Rows:
        """The image is scaled to about `side`, and centred on the least grey that suits. A DETR
        takes it stretched to a square, and needs no suppression."""
        [[[stride, is_detr]]] = self._framing(np.zeros(1, np.float32))
        size, stride = np.array(pixels.shape[1::-1]), max(STRIDE, stride)
        factors = (side + -side % stride) / (size if is_detr else size.max())
        scaled = np.rint(size * factors).astype(int).clip(min=1)
        (left, top), (right, bottom) = (-scaled % stride) // 2, (-scaled % stride + 1) // 2
        framed = np.pad(
            cv2.resize(pixels, scaled.tolist(), interpolation=cv2.INTER_LINEAR),
            [(top, bottom), (left, right), (0, 0)],
            constant_values=PADDING,
        )
        [[rows]] = self._candidates(framed[None])
        rows = rows[rows[:, 4] > spec.confidence_floor]
        rows = _suppress(rows, 1 if is_detr else spec.nms_iou, spec.max_boxes)
        boxes = Boxes.of(rows[:, :5] - np.array([left, top, left, top, 0], np.float32))
        corners = boxes.over(*(scaled / size)).corners
        rows[:, :4] = corners if is_detr else corners.clip(0, np.tile(size, 2))
        return rows


def detect(
    photos: list[Photo], spec: Yolo, zoom: float | None, model: TrainedYolo, runtime: Runtime
) -> Iterator[Boxes]:
    """Find each photo's boxes, down to the confidence floor."""

    def predict(pixels: Pixels) -> Rows:
        # A zoomed tile is padded here, or it would be rescaled.
        side = spec.image_size if zoom is None else max(pixels.shape[:2])
        short = [(0, -length % STRIDE if zoom else 0) for length in pixels.shape[:2]]
        pixels = np.pad(pixels, [*short, (0, 0)], constant_values=PADDING)
        return model.predict(pixels, side, spec)

    scaled = runtime.prefetch(lambda photo: scale_photo(photo, spec.image_size, zoom), photos)
    for photo, (pixels, factors) in zip(photos, scaled, strict=True):
        rows = in_tiles(predict, pixels, spec.image_size)[: spec.max_boxes]
        boxes = Boxes.of(rows[:, :5], (model.names[int(n)] for n in rows[:, 5])).over(*factors)
        boxes = boxes.with_corners(boxes.corners.clip(0, [photo.width, photo.height] * 2))
        yield boxes[boxes.sizes.min(axis=1) > 0]


def in_tiles(predict: Callable[[Pixels], Rows], pixels: Pixels, side: int) -> Rows:
    """Return what overlapping tiles show, most confident first. A box counts in the tile where it
    is farthest from an edge, so a lesion on a seam is seen whole, and once."""
    down, across = (_tile_shares(length, side, side // 5) for length in pixels.shape[:2])
    kept = []
    for (top, low, high), (left, start, end) in product(down, across):
        rows = predict(pixels[top : top + side, left : left + side])
        rows = rows + np.array([left, top, left, top, 0, 0], np.float32)
        x, y = Boxes.of(rows[:, :5]).centres.T
        kept.append(rows[(start <= x) & (x < end) & (low <= y) & (y < high)])
    rows = np.concatenate(kept)
    return rows[np.argsort(-rows[:, 4], kind="stable")]


def scale_photo(
    photo: Photo, image_size: int, zoom: float | None
) -> tuple[Pixels, tuple[float, float]]:
    """Return the photo at the detector's scale, and the factors that take its boxes there."""
    side = image_size if zoom is None else max(32, round(zoom * max(photo.width, photo.height)))
    if side > MAX_SIDE:
        raise UserError(
            f"{photo.path}: would be scaled to {side} pixels, over the limit of {MAX_SIDE}. "
            "Check the cohort's `lesion_size`."
        )
    pixels = with_long_side(photo.pixels(), side)
    return pixels, (pixels.shape[1] / photo.width, pixels.shape[0] / photo.height)


def tile_starts(length: int, side: int, overlap: int = 0) -> list[int]:
    """Spread evenly as few tiles as cover the length with at least that overlap."""
    count = max(1, math.ceil((length - overlap) / (side - overlap)))
    return [int(start) for start in np.linspace(0, max(0, length - side), count).round()]


def _tile_shares(length: int, side: int, overlap: int) -> list[tuple[int, float, float]]:
    """Return each tile's start, and its own stretch, which reaches to each overlap's middle."""
    starts = tile_starts(length, side, overlap)
    borders = [-math.inf, *((a + side + b) / 2 for a, b in pairwise(starts)), math.inf]
    return [(start, *stretch) for start, stretch in zip(starts, pairwise(borders), strict=True)]


def _suppress(rows: Rows, overlap: float, most: int) -> Rows:
    """Apply non-maximum suppression across classes."""
    rows, kept = rows[np.argsort(-rows[:, 4], kind="stable")[:MOST_CANDIDATES]], list[int]()
    boxes, left = Boxes.of(rows[:, :5]), np.ones(len(rows), bool)
    while left.any() and len(kept) < most:
        kept.append(best := int(left.argmax()))
        with np.errstate(invalid="ignore"):  # of boxes with no area
            left &= ~(boxes[best : best + 1].iou(boxes)[0] > np.float64(overlap))
        left[best] = False
    return rows[kept]
