"""Running a trained YOLO over photos, in tiles where they are large."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo, Pixels
from acnegrade.detectors.yolo.dataset import PADDING, as_seen, tile_shares
from acnegrade.detectors.yolo.spec import Yolo
from acnegrade.networks.network import Network
from acnegrade.runtime import Runtime

if TYPE_CHECKING:
    from acnegrade.detectors.yolo.network import ReadyModel


# MERGED detectors.yolo.trained: A trained YOLO on one image. It frames the image and picks the boxes as Ultralytics does, which
# MERGED an exported bundle cannot ask. Unlike Ultralytics, it never drops boxes for lack of time.

STRIDE = 32  # an image's sides are multiples of this, or of the model's own stride
MOST_CANDIDATES = 30_000

Rows = NDArray[np.float32]  # (boxes, 6): the corners, the confidence and the class


class TrainedYolo:
    def __init__(self, weights: Path, names: Sequence[str], runtime: Runtime) -> None:
        """`weights` is a checkpoint, or its plain twin. `names` are its classes."""

        @cache
        def ready() -> "ReadyModel":
            from acnegrade.detectors.yolo.network import ReadyModel, open_model, open_plain

            model = open_model(weights) if weights.suffix == ".pt" else open_plain(weights)
            return ReadyModel(model, runtime.torch_device())

        self.names = names
        self._candidates = Network("candidates", [weights], lambda: ready().candidates(), runtime)
        self._framing = Network("framing", [weights], lambda: ready().framing(), runtime)

    def look(self, pixels: Pixels, side: int, spec: Yolo) -> Rows:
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
        rows = _strongest(rows, 1 if is_detr else spec.nms_iou, spec.max_boxes)
        boxes = Boxes.of(rows[:, :5] - np.array([left, top, left, top, 0], np.float32))
        corners = boxes.over(*(scaled / size)).corners
        rows[:, :4] = corners if is_detr else corners.clip(0, np.tile(size, 2))
        return rows


def _strongest(rows: Rows, overlap: float, most: int) -> Rows:
    """Non-maximum suppression, across classes."""
    rows, kept = rows[np.argsort(-rows[:, 4], kind="stable")[:MOST_CANDIDATES]], list[int]()
    boxes, left = Boxes.of(rows[:, :5]), np.ones(len(rows), bool)
    while left.any() and len(kept) < most:
        kept.append(best := int(left.argmax()))
        with np.errstate(invalid="ignore"):  # of boxes with no area
            left &= ~(boxes[best : best + 1].iou(boxes)[0] > np.float64(overlap))
        left[best] = False
    return rows[kept]


# MERGED detectors.yolo.detect: Running a YOLO model over photos, in tiles where they are large.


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
        boxes = boxes.with_corners(boxes.corners.clip(0, [photo.width, photo.height] * 2))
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
