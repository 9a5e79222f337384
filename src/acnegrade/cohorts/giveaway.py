"""Box classes that are the grade under another name. A model that read them would read the answer.

True lesion types tell something of the grade too, but they mix on a face, and one box tells little.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from acnegrade.boxes import Boxes
from acnegrade.config.schema import RATER
from acnegrade.dtypes import Floats, Integers
from acnegrade.errors import some
from acnegrade.lesion_types import tally

CHANCE = 0.01
TELLING = 0.75  # the share of wrong guesses at the grade that one box's class puts right
ALONE = 0.9  # the share of its photos that a class has to itself
SEVERAL = 3  # boxes on a photo, and such photos of a class, before it matters that it is alone


class Giveaway(NamedTuple):
    classes: list[str]
    photos: int
    one_class: float  # the share of these photos whose boxes all have the same class
    accuracy: float  # of guessing a photo's grade from the class of one of its boxes
    commonest: float  # of guessing the commonest grade
    rater: str = RATER
    kept: bool = False  # the user insists on these classes

    @property
    def finding(self) -> str:
        whose = "" if self.rater == RATER else f" of the rater `{self.rater}`"
        outcome = (
            "They are kept, as `trust_box_classes` says, so a model may read the answer."
            if self.kept
            else "No model is shown them, and the boxes count as lesions with no type. If they "
            "are true lesion types, set the cohort's `trust_box_classes: true`."
        )
        return (
            f"The box classes{whose} give the grade away: {some(self.classes)}. "
            f"{self.one_class:.0%} of {self.photos} photos have one class only, and the class of "
            f"one box gives {self.accuracy:.0%} of grades, against {self.commonest:.0%} for the "
            f"commonest grade. {outcome}"
        )


def giveaway_in(boxes: Mapping[str, Boxes], grades: Mapping[str, int]) -> Giveaway | None:
    """Classes go with the grade beyond chance, and one box tells it or they fill whole photos."""
    graded = {photo: boxes[photo] for photo in grades if photo in boxes}
    classes = sorted({name for boxes in graded.values() for name in boxes.lesion_type if name})
    if len(classes) < 2:
        return None
    counts = np.array([list(tally(boxes, classes).values()) for boxes in graded.values()])
    truth = np.array([grades[photo] for photo in graded])[counts.any(axis=1)]
    counts = counts[counts.any(axis=1)]
    shares = counts / counts.sum(axis=1, keepdims=True)
    table = np.array([shares[truth == grade].sum(axis=0) for grade in np.unique(truth)])
    accuracy, commonest = table.max(axis=0).sum() / len(truth), table.sum(axis=1).max() / len(truth)
    tells = accuracy - commonest >= TELLING * (1 - commonest)
    if not ((tells or _fill_whole_photos(counts)) and _beyond_chance(table)):
        return None
    one_class = (shares.max(axis=1) == 1).mean()
    return Giveaway(classes, len(truth), float(one_class), float(accuracy), float(commonest))


def _fill_whole_photos(counts: Integers) -> bool:
    """Whether two classes or more are those of photos, and not of lesions: (photos, classes)."""
    present = counts[counts.sum(axis=1) >= SEVERAL] > 0
    photos, alone = present.sum(axis=0), present[present.sum(axis=1) == 1].sum(axis=0)
    return bool(((photos >= SEVERAL) & (alone >= ALONE * photos)).sum() >= 2)


def _beyond_chance(table: Floats) -> bool:
    from scipy.stats import chi2_contingency

    return bool(chi2_contingency(table).pvalue < CHANCE)
