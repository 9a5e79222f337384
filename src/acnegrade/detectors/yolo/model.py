import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from acnegrade.boxes import Boxes
from acnegrade.cohorts.folds import SEEN_BY_ALL
from acnegrade.detectors.model import Example, Finder, Found, Search, TrainingSet
from acnegrade.detectors.origin import Origin
from acnegrade.detectors.yolo.dataset import with_guessed_types, write_dataset
from acnegrade.detectors.yolo.detect import TrainedYolo, detect
from acnegrade.detectors.yolo.spec import Yolo
from acnegrade.files import file_sha256
from acnegrade.store.cache import RecordSegments, cached, cached_model, recipe_folder
from acnegrade.store.heads import settings_of
from acnegrade.store.tables import BOX_COLUMNS, box_rows

CHECKPOINT_FILE = "model.pt"
PLAIN_FILE = "model.safetensors"  # the same without a pickle, for bundles


class YoloFinder(Finder[Yolo]):
    """What needs torch is imported on use, since an export finds lesions without it."""

    def fetch(self, folder: Path) -> Origin:
        from acnegrade.detectors.yolo.network import first_checkpoint, save_plain

        origin = first_checkpoint(self.spec, folder / CHECKPOINT_FILE)
        save_plain(folder / CHECKPOINT_FILE, folder / PLAIN_FILE)
        return origin

    def fit(self, training: TrainingSet, folder: Path) -> Origin:
        from acnegrade.detectors.yolo.network import save_plain

        origin = self._fit_on(training.examples, training, folder)
        save_plain(folder / CHECKPOINT_FILE, folder / PLAIN_FILE)
        for fold in training.inner_folds:
            rest = [example for example in training.examples if example.inner_fold != fold]
            (inner := folder / f"without_{fold}").mkdir()
            self._fit_on(rest, training, inner).write(inner, photos=len(rest))
        return origin

    def _fit_on(self, examples: Sequence[Example], training: TrainingSet, folder: Path) -> Origin:
        trained = self._trained(self._all_typed(examples, training), training)
        assert training.first_weights is not None
        source = Origin.read(training.first_weights).source
        return Origin(source, file_sha256(shutil.copyfile(trained, folder / CHECKPOINT_FILE)))

    def _all_typed(self, examples: Sequence[Example], training: TrainingSet) -> Sequence[Example]:
        """Where some boxes have no type, a first training on the others gives them one."""
        types = training.types
        if not types or all(example.boxes.have_type(types).all() for example in examples):
            return examples
        known = (
            example._replace(boxes=example.boxes[example.boxes.have_type(types)])
            for example in examples
        )
        checkpoint = self._trained([example for example in known if example.boxes], training)
        network = TrainedYolo(checkpoint, types, self.runtime)
        counts = {(example.cohort, example.photo): example.counts for example in training.typed}

        def typed(example: Example) -> Example:
            if example.boxes.have_type(types).all():
                return example
            zoom = self.spec.zoom(training.lesion_sizes[example.cohort])
            [found] = detect([example.photo], self.spec, zoom, network, self.runtime)
            counted = counts.get((example.cohort, example.photo), {})
            return example._replace(boxes=with_guessed_types(example.boxes, found, types, counted))

        return list(map(typed, examples))

    def _trained(self, examples: Sequence[Example], training: TrainingSet) -> Path:
        """The checkpoint, from the cache if it has it."""
        assert training.first_weights is not None
        first, start = training.first_weights / CHECKPOINT_FILE, Origin.read(training.first_weights)
        zooms = {cohort: self.spec.zoom(size) for cohort, size in training.lesion_sizes.items()}
        recipe = [
            sorted((e.photo.sha256, e.boxes.rows.tolist(), zooms[e.cohort] or 0) for e in examples),
            self.spec.model_dump(include={"image_size", "training"}),
            start.identity,
            training.types,
            sorted(
                (e.photo.sha256, e.boxes.lesion_type.tolist()) for e in examples if training.types
            ),
        ]
        shelf = recipe_folder(self.runtime.cache, "detector", recipe).absolute()
        work = shelf / "unfinished"

        def train(out: Path) -> None:
            from acnegrade.detectors.yolo.fit import fit

            self.runtime.torch_device()  # a missing GPU is told before the data set is written
            data = write_dataset(examples, training.types, self.spec, zooms, work / "data")
            shutil.copyfile(fit(self.spec, first, data, work / "run", self.runtime), out)

        shelf.mkdir(parents=True, exist_ok=True)
        # Unlike a segment, a training can be resumed, so two jobs with one recipe take turns.
        with FileLock(shelf / "lock"):
            trained = cached_model(shelf, ".pt", [e.photo.sha256 for e in examples], train)
            shutil.rmtree(work, ignore_errors=True)
        return trained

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
