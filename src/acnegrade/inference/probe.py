"""A fold's check on itself: a drawn photo, and what its networks made of it when it was packed.

Only values that change smoothly are compared, since another processor may tip a box over a
threshold. So the method is given fixed boxes. To keep it short, each encoder sees a single tile.
"""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import DecodedPhoto, Photo, decode
from acnegrade.dtypes import Floats
from acnegrade.errors import UserError
from acnegrade.features.window import Window
from acnegrade.inference.bundle import PROBE_FILE
from acnegrade.inference.frozen_fold import FrozenFold
from acnegrade.methods.prediction import average_seeds
from acnegrade.schema import Drawing
from acnegrade.store.cache import Cache
from acnegrade.store.records import read_record, write_record

SIDE, HEIGHT = 256, 80
BOXES = Boxes.of([[70, 20, 86, 34, 0.9], [120, 50, 132, 64, 0.8], [160, 30, 180, 48, 0.7]])
KEPT_VALUES = 128  # of each reading, about
# As a share of a reading's length. ONNX Runtime is within 0.01% of torch, and bf16 within a few %.
TOLERANCE_IN_FP32, TOLERANCE = 0.01, 0.15


def drawn_probe() -> DecodedPhoto:
    """Draw a strip across one of the demo's faces."""
    from acnegrade.cohorts.demo_faces import draw_appearance, draw_scene

    rng = np.random.default_rng(0)
    drawing = Drawing(subjects=1, duplicates=0, size=SIDE, seed=0)
    face = draw_scene(draw_appearance(3, rng), 0.7, 40, drawing, rng)[0]
    top = (face.height - HEIGHT) // 2
    return DecodedPhoto.from_image(face.crop((0, top, face.width, top + HEIGHT)), "probe")


def write_probes(photo: Photo, folds: Sequence[FrozenFold], bundle: Path) -> None:
    photo.image().save(png := io.BytesIO(), "PNG")
    memory: Cache = {}
    for fold in folds:
        readings = {
            name: values.tolist() for name, values in _readings(fold, photo, memory).items()
        }
        values = {
            "png": base64.b64encode(png.getvalue()).decode(),
            "in_fp32": fold.bundle.config.precisions <= {"fp32"},
            "readings": readings,
        }
        write_record(bundle / f"folds/{fold.number}" / PROBE_FILE, "probe", values)


def check_probes(folds: Sequence[FrozenFold]) -> None:
    """Check each fold against its probe, once. Bundles from earlier releases have no probe."""
    memory: Cache = {}
    for fold in folds:
        if not fold.checked and (path := fold.bundle.fold_files(fold.number).get(PROBE_FILE)):
            _check(fold, path, memory)
        fold.checked = True


def _check(fold: FrozenFold, path: Path, memory: Cache) -> None:
    probe, bundle = read_record(path, "probe"), fold.bundle
    photo = DecodedPhoto.from_image(decode(base64.b64decode(probe["png"]), path), "probe")
    exact = probe["in_fp32"] and bundle.config.precisions <= {"fp32"}
    allowed, readings = TOLERANCE_IN_FP32 if exact else TOLERANCE, _readings(fold, photo, memory)
    for name, stored in probe["readings"].items():
        then, now = np.array(stored), readings.get(name, np.empty(0))
        length = max(1.0, float(np.linalg.norm(then)))
        error = np.linalg.norm(now - then) / length if now.shape == then.shape else 1
        if not error <= allowed:
            raise UserError(
                f"{bundle.folder}: fails its own check, so its grades cannot be trusted here. On "
                f"its drawn probe, fold {fold.number}'s {name} is off by {error:.0%}, and "
                f"{allowed:.0%} is allowed. Either its networks were changed, or a library here "
                f"computes differently. It was made by {bundle.manifest['made_by']}."
            )


def _readings(fold: FrozenFold, photo: Photo, memory: Cache) -> Mapping[str, Floats]:
    """Return the networks' values in order, so that the first that differs tells the cause."""
    readings, found = dict[str, Any](), []
    if detector := fold.bundle.config.detector:
        [detection] = fold.find([photo], memory, one_tile=True)
        found = [replace(detection, boxes=BOXES)]
        if detection.density is None:
            strongest = detection.boxes.confidence.max(initial=detector.lowest_confidence)
            readings["strongest box"] = strongest
        else:
            readings["mean token"] = detection.embedding
            readings["sum of the map"] = detection.density.sum()
    if finder := fold.face_finder:
        whole = Window.whole(photo.width, photo.height)
        readings["face finder"] = finder.tokens(photo.image(), whole).mean((0, 1), np.float32)
        if fold.region_finder:
            readings["region finder"] = fold.region_finder.read(photo.image(), whole)[1]
    features = fold.features([photo], memory, found)
    stored = {
        "face embedding": ("faces", "embedding"),
        "global head": ("global_head", "logits"),
        "lesion embedding": ("patches", "embedding"),
    }
    readings |= {
        name: features.array(*place)
        for name, place in stored.items()
        if place[0] in features.stores
    }
    answer = average_seeds(list(fold.model.predict(features)))
    readings["answer"] = answer.probabilities if answer.score is None else answer.score
    return {name: _subsample(np.asarray(values, float)) for name, values in readings.items()}


def _subsample(values: Floats) -> Floats:
    return values.ravel()[:: max(1, values.size // KEPT_VALUES)].round(5)
