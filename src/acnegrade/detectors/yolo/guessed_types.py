"""Types for boxes that have none. YOLO cannot train on a box of an unknown class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from acnegrade.boxes import Boxes
from acnegrade.lesion_types import tally, with_types


def with_guessed_types(
    drawn: Boxes, found: Boxes, types: Sequence[str], counts: dict[str, int]
) -> Boxes:
    """A box with no type takes that of the detections on it, as far as the photo's typed `counts`
    allow. The rater's own types stay."""
    unknown = ~drawn.are_of(types)
    classes = found.lesion_type[:, None] == np.array(types, object)
    votes = (drawn[unknown].iou(found) + 1e-6) * found.confidence @ classes + 1e-12
    left = None
    if counts.keys() >= set(types):
        left = [max(counts[name] - typed, 0) for name, typed in tally(drawn, types).items()]
    guessed = with_types(drawn[unknown], votes / votes.sum(1, keepdims=True), types, left)
    names = drawn.lesion_type.copy()
    names[unknown] = guessed.lesion_type
    return replace(drawn, lesion_type=names)
