"""The detections stage: every photo's boxes, down to the confidence floor."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from acnegrade.boxes import as_boxes
from acnegrade.cohorts.photos import Photo, read_photos, with_long_side
from acnegrade.config.jobs import DetectionsJob
from acnegrade.detection.dataset import scaling
from acnegrade.detection.stored_detector import CHECKPOINT_FILE, origin_of
from acnegrade.detection.yolo import open_model, ultralytics
from acnegrade.runtime import Runtime
from acnegrade.store.box_table import write_boxes
from acnegrade.store.cache import Shelf
from acnegrade.store.records import Record
from acnegrade.store.segments import RecordSegments
from acnegrade.store.tables import BOX_COLUMNS


def detect(
    job: DetectionsJob, photos_table: Path, detector: Path, runtime: Runtime, out: Path
) -> None:
    photos = read_photos(photos_table)
    recipe = [origin_of(detector)["identity"], job.model_dump(exclude={"source"})]
    shelf = Shelf(runtime.cache, "detections", recipe, RecordSegments())
    shelf.fill(
        {photo.sha256: photo for photo in photos},
        lambda missing: _predict(missing, job, detector / CHECKPOINT_FILE, runtime),
    )
    found = shelf.read([photo.sha256 for photo in photos])
    boxes = {photo.photo: record["boxes"] for photo, record in zip(photos, found, strict=True)}
    write_boxes(out, job.source, boxes, cap=job.max_boxes)


def _predict(
    photos: list[Photo], job: DetectionsJob, checkpoint: Path, runtime: Runtime
) -> Iterator[Record]:
    model = open_model(checkpoint)
    device = runtime.torch_device()
    model.add_callback("on_predict_start", lambda _: runtime.torch_device())
    # Older versions skip NMS for YOLO26 and YOLOv10 unless told; newer ones have no such argument.
    with_nms = {"end2end": False} if "end2end" in ultralytics().utils.DEFAULT_CFG_DICT else {}
    for photo in photos:
        pixels = with_long_side(photo.pixels(), job.image_size)
        # One photo a call: in a batch, padding depends on the other photos, and the time limit of
        # NMS can leave the last ones empty.
        [result] = model.predict(
            np.ascontiguousarray(pixels[..., ::-1]),
            imgsz=job.image_size,
            conf=job.confidence_floor,
            iou=job.nms_iou,
            max_det=job.max_boxes,
            agnostic_nms=True,
            device=device.type,
            save=False,
            verbose=False,
            **with_nms,
        )
        rows = result.boxes.data.cpu().numpy()
        boxes = as_boxes(rows[:, :5]) / scaling(photo, pixels)
        yield {
            "boxes": [
                {**dict(zip(BOX_COLUMNS, box, strict=True)), "lesion_type": result.names[int(kind)]}
                for box, kind in zip(boxes.tolist(), rows[:, 5], strict=True)
                if box[2] > box[0] and box[3] > box[1]
            ]
        }
