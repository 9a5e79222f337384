from collections.abc import Iterator

from acnegrade.methods.inputs import Inputs
from acnegrade.methods.spec import NO_LIMITS, Fault, OnBoxes
from acnegrade.scale import Scale
from acnegrade.settings import ProperShare


class CountRule(OnBoxes):
    fitted_file = "counts.json"
    graded_confidence = False

    kind: str = "count_rule"
    prior_smoothing: ProperShare = 0.08  # the probability that is spread over all grades

    def inputs(self) -> Inputs:
        return Inputs(lesions=self.lesions(of_training_photos=False))

    def faults(self, scale: Scale) -> Iterator[Fault]:
        if not scale.count_limits:
            yield NO_LIMITS


class CountTrees(OnBoxes):
    fitted_file = "counts.json"

    kind: str = "count_trees"

    def inputs(self) -> Inputs:
        return Inputs(lesions=self.lesions())
