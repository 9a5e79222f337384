"""The detections stage: every photo's boxes, down to the confidence floor."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import as_boxes, centres
from acnegrade.cohorts.photos import Photo, Pixels, read_photos
from acnegrade.config.jobs import DetectionsJob
from acnegrade.detection.dataset import PADDING
from acnegrade.detection.scaling import as_seen, tile_shares
from acnegrade.detection.stored_detector import CHECKPOINT_FILE, inner_detector, origin_of
from acnegrade.detection.yolo import open_model, ultralytics
from acnegrade.runtime import Runtime
from acnegrade.store.box_table import write_boxes
from acnegrade.store.cache import Cache, cached
from acnegrade.store.records import Record
from acnegrade.store.segments import RecordSegments
from acnegrade.store.tables import BOX_COLUMNS

STRIDE = 32  # a tile is padded to a multiple of this, or Ultralytics would rescale it

Rows = NDArray[np.float32]  # (boxes, 6): the corners, the confidence and the class


def detect(
    job: DetectionsJob, photos_table: Path, detector: Path, runtime: Runtime, out: Path
) -> None:
    """A photo that the detector was trained on is searched by its twin that was not, if any."""
    photos, inner = (
        runtime.share_of(read_photos(photos_table)),
        origin_of(detector).get("inner_folds", {}),
    )
    searches: dict[Path, list[Photo]] = {}
    for photo in photos:
        folder = inner_detector(detector, inner[photo.photo]) if photo.photo in inner else detector
        searches.setdefault(folder, []).append(photo)
    boxes: dict[str, list[Record]] = {}
    for folder, its_photos in searches.items():
        identity, load = (
            origin_of(folder)["identity"],
            partial(open_model, folder / CHECKPOINT_FILE),
        )
        found = detections_of(its_photos, job, identity, load, runtime, runtime.cache)
        boxes.update(zip((photo.photo for photo in its_photos), found, strict=True))
    write_boxes(out, {job.source: boxes}, job.source, cap=job.max_boxes)


def detections_of(
    photos: Sequence[Photo],
    job: DetectionsJob,
    identity: str,
    load: Callable[[], Any],
    runtime: Runtime,
    cache: Cache,
) -> Iterator[list[Record]]:
    found = cached(
        cache,
        "detections",
        [identity, job.model_dump(exclude={"source"})],
        RecordSegments(),
        [(photo.sha256, photo) for photo in photos],
        lambda missing: _predict(missing, job, load(), runtime),
    )
    return (record["boxes"] for record in found)


def _predict(
    photos: list[Photo], job: DetectionsJob, model: Any, runtime: Runtime
) -> Iterator[Record]:
    device = runtime.torch_device()
    model.callbacks["on_predict_start"] = [lambda _: runtime.torch_device()]
    # Older versions skip NMS for YOLO26 and YOLOv10 unless told; newer ones have no such argument.
    with_nms = {"end2end": False} if "end2end" in ultralytics().utils.DEFAULT_CFG_DICT else {}

    def look(pixels: Pixels) -> Rows:
        # One image a call: in a batch, padding depends on the others, and the time limit of NMS
        # can leave the last ones empty.
        side = job.image_size if job.zoom is None else max(pixels.shape[:2])
        short = [(0, -length % STRIDE if job.zoom else 0) for length in pixels.shape[:2]]
        pixels = np.pad(pixels, [*short, (0, 0)], constant_values=PADDING)
        [result] = model.predict(
            np.ascontiguousarray(pixels[..., ::-1]),
            imgsz=side + -side % STRIDE,
            conf=job.confidence_floor,
            iou=job.nms_iou,
            max_det=job.max_boxes,
            agnostic_nms=True,
            device=device.type,
            save=False,
            verbose=False,
            **with_nms,
        )
        return np.asarray(result.boxes.data.cpu().numpy())

    scaled = runtime.ahead(lambda photo: as_seen(photo, job.image_size, job.zoom), photos)
    for photo, (pixels, factors) in zip(photos, scaled, strict=True):
        rows = in_tiles(look, pixels, job.image_size)[: job.max_boxes]
        boxes = (as_boxes(rows[:, :5]) / factors).clip(0, photo.frame)
        yield {
            "boxes": [
                {**dict(zip(BOX_COLUMNS, box, strict=True)), "lesion_type": model.names[int(kind)]}
                for box, kind in zip(boxes.tolist(), rows[:, 5], strict=True)
                if box[2] > box[0] and box[3] > box[1]
            ]
        }


def in_tiles(look: Callable[[Pixels], Rows], pixels: Pixels, side: int) -> Rows:
    """What overlapping tiles show, most confident first. A box counts in the tile where it is
    farthest from an edge, so a lesion on a seam is seen whole, and once."""
    down, across = (tile_shares(length, side, side // 5) for length in pixels.shape[:2])
    kept = []
    for (top, low, high), (left, start, end) in product(down, across):
        rows = look(pixels[top : top + side, left : left + side])
        rows = rows + np.array([left, top, left, top, 0, 0], np.float32)
        x, y = centres(rows).T
        kept.append(rows[(start <= x) & (x < end) & (low <= y) & (y < high)])
    rows = np.concatenate(kept)
    return rows[np.argsort(-rows[:, 4], kind="stable")]
