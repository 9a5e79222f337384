from collections.abc import Iterator
from typing import Annotated, Literal, get_args

from pydantic import PositiveInt

from acnegrade.methods.global_head.spec import OnGlobalHead
from acnegrade.methods.inputs import Inputs
from acnegrade.methods.spec import Fault, OnBoxes
from acnegrade.scale import Scale
from acnegrade.settings import AnyCase, OneOrMore, Settings

Feature = Literal["probabilities", "count_grade", "count", "confidence", "area"]


class StackSettings(Settings):
    features: OneOrMore[Annotated[Feature, AnyCase]] = get_args(Feature)
    count_cap: PositiveInt = 65
    # out_of_fold: the training photos too.
    fit_on: Annotated[Literal["validation", "out_of_fold"], AnyCase] = "validation"
    # On the count. gated: only if that passes the selection gate.
    conditioned: Annotated[Literal["never", "gated", "always"], AnyCase] = "never"


class CgHaf(OnGlobalHead, OnBoxes):
    fitted_file = "stack.json"
    balancing = "The stack weighted each grade equally."

    kind: str = "cg_haf"
    stack: StackSettings = StackSettings()

    def inputs(self) -> Inputs:
        lesions = self.lesions(of_training_photos=self.stack.fit_on == "out_of_fold")
        return super().inputs()._replace(lesions=lesions)

    def faults(self, scale: Scale) -> Iterator[Fault]:
        yield from super().faults(scale)
        if self.stack.fit_on == "out_of_fold" and self.global_head.inner_folds == 1:
            yield Fault("`stack.fit_on: out_of_fold` needs `global_head.inner_folds` of 2 or more.")
        if self.stack.features == ("count_grade",) and not scale.count_limits:
            yield Fault(
                "the feature `count_grade` needs a scale with `count_limits`.", lacking=True
            )
