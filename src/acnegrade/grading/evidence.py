"""Where a bundle saw lesions in one photo, from the predictions of its folds."""

from collections.abc import Sequence

import numpy as np

from acnegrade.dtypes import Floats
from acnegrade.grading.grade import Box
from acnegrade.methods.prediction import Prediction


def middle_fold(predictions: Sequence[Prediction]) -> Prediction:
    """Of an ensemble, the fold whose count is the middle one shows its boxes."""
    return sorted(predictions, key=lambda prediction: len(prediction.boxes or ()))[
        len(predictions) // 2
    ]


def boxes_in(predictions: Sequence[Prediction]) -> tuple[Box, ...]:
    """None from a model that learnt only grades, whose peaks would pass for a count of lesions."""
    if not predictions or predictions[0].learnt == "grades":
        return ()
    if not (boxes := middle_fold(predictions).boxes):
        return ()
    rows = zip(boxes.rows.astype(float).round(3).tolist(), boxes.lesion_type, strict=True)
    return tuple(Box._make([*row, name]) for row, name in rows)


def map_in(predictions: Sequence[Prediction]) -> Floats | None:
    maps = [prediction.density for prediction in predictions if prediction.density is not None]
    return np.mean(maps, axis=0) if maps else None
