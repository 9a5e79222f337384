"""What a method is given. It cannot tell a study's stores from a photo that was just encoded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes, Learnt
from acnegrade.dtypes import Floats
from acnegrade.features.window import Frame
from acnegrade.methods.inputs import Inputs
from acnegrade.odds import softmax
from acnegrade.store.arrays import Arrays, InMemoryArrays
from acnegrade.store.tables import (
    read_boxes,
    read_facts,
    read_frame,
    read_learnt,
    read_lesion_types,
)

# Each store's format, by the name of the input that it holds.
STORES = {"faces": "faces", "global_head": "anchors", "patches": "lesions", "density": "density"}


@dataclass(frozen=True)
class Features:
    """Every array has a row for each of `photos`. Of the views, the first is the plain photo."""

    photos: list[str]
    sizes: Mapping[str, tuple[int, int]]  # each photo's width and height
    stores: Mapping[str, Arrays | InMemoryArrays]
    lesions: Mapping[str, Boxes] | None = None  # by photo, the most confident first
    max_boxes: int | None = None  # the detector's limit
    learnt: Learnt = "boxes"
    types: tuple[str, ...] = ()  # of lesion, that the detector tells apart

    @classmethod
    def read(cls, inputs: Inputs, photos: list[str], files: Mapping[str, Path]) -> "Features":
        table = read_frame(files["photos"], "photos", ["photo", "width", "height"])
        sizes = {photo: (width, height) for photo, width, height in table.iter_rows()}
        stores = {name: Arrays(files[name], STORES[name]) for name in STORES if name in files}
        if inputs.lesions is None:
            return cls(photos, sizes, stores)
        boxes = read_boxes(files["boxes"], inputs.lesions.rater)
        kept = {photo: found.ranked(inputs.lesions.confidence) for photo, found in boxes.items()}
        cap = read_facts(files["boxes"], "boxes")["cap"]
        return cls(
            photos,
            sizes,
            stores,
            kept,
            cap,
            read_learnt(files["boxes"]),
            read_lesion_types(files["boxes"]),
        )

    def of(self, photos: Iterable[str]) -> "Features":
        return replace(self, photos=list(photos))

    def array(self, store: str, name: str) -> NDArray[Any]:
        """Return one of a store's arrays, which docs/outputs.md lists."""
        if store not in self.stores:
            raise LookupError(f"The method's `inputs` do not ask for `{store}`.")
        return self.stores[store].many(name, self.photos)

    @property
    def faces(self) -> NDArray[np.float16]:
        """Return the embeddings of the masked photos: (photos, views, width)."""
        return self.array("faces", "embedding")

    @property
    def boxes(self) -> list[Boxes]:
        if self.lesions is None:
            raise LookupError("The method's `inputs` do not ask for `lesions`.")
        return [self.lesions[photo] for photo in self.photos]

    @property
    def frames(self) -> list[Frame]:
        """Return the part of each photo that was searched; nothing without a face finder."""
        if "frame" not in self.stores.get("density", ()):
            return []
        return list(map(Frame.from_array, self.array("density", "frame")))

    @property
    def box_shares(self) -> list[Boxes]:
        """Return the boxes with corners from 0 to 1, which mean the same on any camera."""
        if frames := self.frames:
            return [f.window.shares(boxes) for f, boxes in zip(frames, self.boxes, strict=True)]
        sizes = (self.sizes[photo] for photo in self.photos)
        return [boxes.over(*size) for size, boxes in zip(sizes, self.boxes, strict=True)]

    @property
    def global_probabilities(self) -> dict[int, Floats]:
        """Return each seed's probabilities for the plain view: (photos, grades)."""
        logits = self.array("global_head", "logits")[:, :, 0].astype(float)
        by_seed = softmax(logits).swapaxes(0, 1)
        return dict(zip(self.stores["global_head"].facts["seeds"], by_seed, strict=True))

    @property
    def mean_global_probabilities(self) -> Floats:
        return np.asarray(np.mean(list(self.global_probabilities.values()), axis=0))
