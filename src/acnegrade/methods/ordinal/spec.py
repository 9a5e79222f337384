from collections.abc import Iterator
from typing import Annotated, Literal

from acnegrade.methods.inputs import Inputs, Lesions
from acnegrade.methods.spec import NO_LIMITS, Fault, Method
from acnegrade.scale import Scale
from acnegrade.settings import AnyCase, Name, ProperShare


class Ordinal(Method):
    version = 2
    fitted_file = "grader.json"
    joins_views = True
    finetunes = True

    kind: str = "ordinal"
    boxes: Name = "density"
    # fixed: the scale's own. auto: whichever does better in inner cross-validation.
    thresholds: Annotated[Literal["auto", "fixed", "refitted"], AnyCase] = "auto"
    prior_smoothing: ProperShare = 0.08  # with the scale's own thresholds
    composition: bool = True  # it may grade by each lesion type's sum, where the cohort has types

    def inputs(self) -> Inputs:
        return Inputs(lesions=Lesions(self.boxes), density=True)

    def unread(self) -> dict[str, str]:
        refits = self.thresholds == "refitted"
        return {"prior_smoothing": "it smooths the scale's own thresholds"} if refits else {}

    def faults(self, scale: Scale) -> Iterator[Fault]:
        if self.thresholds == "fixed" and not scale.count_limits:
            yield NO_LIMITS

    @property
    def needs_counts(self) -> bool:
        return self.thresholds == "fixed"

    @property
    def uses_count_limits(self) -> bool:
        return self.thresholds != "refitted"
