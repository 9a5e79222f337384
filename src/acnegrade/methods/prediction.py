"""A model's answer for one photo, before any guard has had its say."""

import base64
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes, Learnt, count_by_type, split_count
from acnegrade.cohorts.groups import group_by
from acnegrade.features.regions import RegionMap
from acnegrade.features.window import Frame
from acnegrade.methods.features import Features
from acnegrade.store.tables import typed_counts_cell

# The fields that go unchanged into the predictions table, and into the cache.
TABLE_FIELDS = ("photo", "seed", "count", "score", "gate", "correction")
CACHED_FIELDS = (
    *("count", "score", "gate", "correction", "contributions"),
    *("excess", "flags", "learnt", "type_sums", "typed_counts"),
)


@dataclass(frozen=True)
class Prediction:
    photo: str
    probabilities: NDArray[np.floating[Any]]  # (grades,)
    seed: int | None = 0  # None: the model's own combination of its seeds
    count: int | None = None  # if the method gives none, the number of boxes
    score: float | None = None  # a measure of severity, in no unit
    gate: float | None = None  # the weight that lesion evidence had, from 0 to 1
    correction: float | None = None  # how far it moved the global head's logits
    # Each named feature's value, and then its part in each grade's logit.
    contributions: dict[str, list[float]] | None = None
    # The proportions in which the count divides among lesion types. If none, those of the boxes.
    type_sums: dict[str, float] = field(default_factory=dict)
    # A method leaves the rest alone. They are filled in from its features, and by a bundle.
    boxes: Boxes | None = None
    typed_counts: dict[str, int] = field(default_factory=dict)  # they add up to the count
    learnt: Learnt = "boxes"  # by the detector that gave them
    flags: list[str] = field(default_factory=list)
    global_probabilities: NDArray[np.floating[Any]] | None = None
    density: NDArray[np.floating[Any]] | None = None
    excess: dict[str, float] = field(default_factory=dict)  # of each of the monitor's signals
    regions: RegionMap | None = None  # if they can be told
    frame: Frame | None = None  # where a face finder saw the face
    size: tuple[int, int] | None = None  # the photo's width and height, from a bundle

    def row(self, synthetic: bool, privileged: bool) -> dict[str, Any]:
        """Return its row of the predictions table."""
        marks = {"synthetic": synthetic, "privileged": privileged}
        return {
            **{name: getattr(self, name) for name in TABLE_FIELDS},
            "probabilities": self.probabilities.tolist(),
            "typed_counts": typed_counts_cell(self.typed_counts),
            "grade": int(self.probabilities.argmax()),
            "lesion_size": self.boxes.typical_side
            if self.boxes and self.learnt == "boxes"
            else None,
            "flags": [name for name in marks if marks[name]] + self.flags,
        }

    def to_json(self) -> dict[str, Any]:
        """Return it as a bundle's cache keeps it, with the root of the density in thousandths."""
        anchor, boxes, density = self.global_probabilities, self.boxes, self.density
        return {
            **{name: getattr(self, name) for name in CACHED_FIELDS},
            "probabilities": self.probabilities.tolist(),
            "anchor": None if anchor is None else anchor.tolist(),
            "boxes": boxes.rows.tolist() if boxes else [],
            "box_types": boxes.lesion_type.tolist() if boxes and self.typed_counts else None,
            "density": None if density is None else _packed(density),
            "regions": self.regions and self.regions.to_json(),
            "frame": self.frame and self.frame.row,
            "size": self.size,
        }

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Prediction":
        return cls(
            photo="",
            probabilities=np.array(values["probabilities"]),
            seed=None,
            global_probabilities=values["anchor"] and np.array(values["anchor"]),
            boxes=Boxes.of(values["boxes"], values.get("box_types")),
            density=values["density"] and _unpacked(*values["density"]),
            regions=RegionMap.from_json(values["regions"]) if values.get("regions") else None,
            frame=Frame.from_row(values["frame"]) if values.get("frame") else None,
            size=values.get("size") and tuple(values["size"]),
            **{name: values[name] for name in CACHED_FIELDS if name in values},
        )


def _packed(density: NDArray[np.floating[Any]]) -> tuple[int, str]:
    levels = np.rint(1000 * np.sqrt(density.clip(min=0))).astype("<u2")
    return len(levels), base64.b64encode(zlib.compress(levels.tobytes(), 1)).decode()


def _unpacked(rows: int, text: str) -> NDArray[np.floating[Any]]:
    levels = np.frombuffer(zlib.decompress(base64.b64decode(text)), "<u2")
    return np.asarray((levels.reshape(rows, -1) / np.float32(1000)) ** 2)


def for_each(
    photos: Sequence[str],
    probabilities: Iterable[Any],
    seed: int | None = 0,
    **columns: Sequence[Any],
) -> Iterator[Prediction]:
    """Yield predictions from arrays or lists that have a row for each photo."""
    for row, (photo, distribution) in enumerate(zip(photos, probabilities, strict=True)):
        yield Prediction(
            photo, distribution, seed, **{name: columns[name][row] for name in columns}
        )


def add_counts_and_flags(
    predictions: Iterable[Prediction], features: Features
) -> Iterator[Prediction]:
    """Add the boxes, the counts and the flags, which are found the same way for any method."""
    masked_out = set()
    if "faces" in features.stores:
        masked_out = set(np.array(features.photos)[features.array("faces", "little_skin")])
    faces = {
        photo: frame.faces for photo, frame in zip(features.photos, features.frames, strict=False)
    }
    for prediction in predictions:
        boxes = None if features.lesions is None else features.lesions[prediction.photo]
        found = None if boxes is None else len(boxes)
        flags = {
            "little_skin": prediction.photo in masked_out,
            "no_face": faces.get(prediction.photo) == 0,
            "several_faces": faces.get(prediction.photo, 1) > 1,
            "detector_at_cap": found is not None and found == features.max_boxes,
        }
        count = found if prediction.count is None else prediction.count
        count = None if features.learnt == "grades" else count
        of_boxes = {} if boxes is None else count_by_type(boxes, features.types)
        yield replace(
            prediction,
            count=count,
            typed_counts=split_count(count, prediction.type_sums or of_boxes),
            boxes=boxes,
            learnt=features.learnt,
            flags=[name for name in flags if flags[name]],
        )


def join_by_visit(
    predictions: Iterable[Prediction],
    visits: Mapping[str, object],
    together: Callable[[Sequence[Prediction]], Sequence[Prediction]],
) -> list[Prediction]:
    """Pass the predictions of each visit and seed through `together`, and keep their order."""
    alone = {(one.seed, one.photo): one for one in predictions}
    views = group_by(alone.values(), lambda one: (one.seed, visits[one.photo]))
    joined = {(one.seed, one.photo): one for visit in views for one in together(visit)}
    return list((alone | joined).values())


def average_seeds(predictions: Sequence[Prediction]) -> Prediction:
    """Return the model's own combination of one photo's seeds, or else their mean."""
    predictions = [
        prediction for prediction in predictions if prediction.seed is None
    ] or predictions
    means: dict[str, Any] = {
        name: np.mean(
            [getattr(prediction, name) for prediction in predictions], axis=0, dtype=float
        )
        for name in ("probabilities", "gate", "correction")
        if getattr(predictions[0], name) is not None
    }
    return replace(predictions[0], seed=None, **means)
