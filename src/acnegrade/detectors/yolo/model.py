"""The YOLO detector, which Ultralytics trains."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from acnegrade.boxes import Boxes
from acnegrade.cohorts.folds import SEEN_BY_ALL
from acnegrade.detectors.model import Finder, Found, Search, TrainingSet
from acnegrade.detectors.origin import Origin
from acnegrade.detectors.yolo.detect import TrainedYolo, detect
from acnegrade.detectors.yolo.spec import CHECKPOINT_FILE, PLAIN_FILE, Yolo
from acnegrade.files import file_sha256
from acnegrade.store.cache import RecordSegments, cached
from acnegrade.store.heads import settings_of
from acnegrade.store.tables import BOX_COLUMNS, box_rows


class YoloFinder(Finder[Yolo]):
    def fetch(self, folder: Path) -> Origin:
        from acnegrade.detectors.yolo.network import first_checkpoint, save_plain

        origin = first_checkpoint(self.spec, folder / CHECKPOINT_FILE)
        save_plain(folder / CHECKPOINT_FILE, folder / PLAIN_FILE)
        return origin

    def fit(self, training: TrainingSet, folder: Path) -> Origin:
        from acnegrade.detectors.yolo.fit import fit_detector

        return fit_detector(training, self.spec, folder, self.runtime)

    def load(self, files: Mapping[str, Path], identity: str, inner_fold: int) -> None:
        checkpoint = files.get(CHECKPOINT_FILE)
        if inner_fold != SEEN_BY_ALL:
            checkpoint = files[f"without_{inner_fold}/{CHECKPOINT_FILE}"]
            identity = file_sha256(checkpoint)
        self._identity = identity
        names = settings_of(files[PLAIN_FILE])["names"]
        if self.spec.learns_types and len(names) > 1:
            self.types = tuple(names)
        self._network = TrainedYolo(checkpoint or files[PLAIN_FILE], names, self.runtime)

    def find(self, search: Search) -> Iterator[Found]:
        zoom = self.spec.zoom(search.lesion_size)
        limits = {"image_size", "confidence_floor", "nms_iou", "max_boxes"}
        records = cached(
            search.cache,
            "detections",
            [self._identity, {**self.spec.model_dump(include=limits), "zoom": zoom}],
            RecordSegments(),
            [(photo.sha256, photo) for photo in search.photos],
            lambda missing: (
                {"boxes": box_rows(boxes)}
                for boxes in detect(missing, self.spec, zoom, self._network, self.runtime)
            ),
        )
        for record in records:
            rows = [[box[name] for name in BOX_COLUMNS] for box in record["boxes"]]
            yield Found(Boxes.of(rows, (box["lesion_type"] for box in record["boxes"])))
