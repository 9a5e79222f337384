from collections.abc import Iterator

from acnegrade.methods.inputs import Faces, GlobalHead, GlobalHeadSettings, Inputs
from acnegrade.methods.spec import Fault, Method
from acnegrade.scale import Scale
from acnegrade.settings import Name, OneOrMore, Seed


class OnGlobalHead(Method):
    """A base for methods that read the global head's outputs."""

    encoder: Name = "face"
    mask: Name = "afss"
    seeds: OneOrMore[Seed] = (0, 1, 2)
    global_head: GlobalHeadSettings = GlobalHeadSettings()

    def inputs(self) -> Inputs:
        return Inputs(Faces(self.encoder, self.mask), GlobalHead(self.seeds, self.global_head))

    def unread(self) -> dict[str, str]:
        head, idle = self.global_head, super().unread()
        if not head.teacher_weight:
            idle["global_head.teacher_decay"] = "`teacher_weight` is 0"
        if not (head.count_sigma or head.count_weight or head.agreement_weight):
            idle["global_head.count_bins"] = "no loss is on the count"
        return idle

    def faults(self, scale: Scale) -> Iterator[Fault]:
        head, limits = self.global_head, scale.count_limits
        sums_bins = head.count_sigma or head.agreement_weight
        if sums_bins and limits and head.count_bins <= limits[-1] + 1:
            yield Fault(
                f"`global_head.count_bins` must be above {limits[-1] + 1}, to reach the last grade."
            )


class Global(OnGlobalHead):
    fitted_file = None

    kind: str = "global"
