from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from acnegrade.methods.global_head.spec import OnGlobalHead
from acnegrade.methods.inputs import Inputs, LoopSettings, Patches
from acnegrade.methods.spec import Fault, OnBoxes
from acnegrade.scale import Scale
from acnegrade.settings import AnyCase, Name, ProperShare, Share

SMALL_COHORT = 300  # training photos


class FusionSettings(LoopSettings):
    patch_width: PositiveInt = 192
    width: PositiveInt = 256
    blocks: PositiveInt = 2
    heads: PositiveInt = 4
    count_cap: PositiveInt = 65  # counts from here up share one bin
    count_smoothing: Share = 0.1
    count_weight: NonNegativeFloat = 0.15
    consistency_weight: NonNegativeFloat = 0.10
    anchor_weight: NonNegativeFloat = 0.06  # of the penalty on moving the global logits
    appearance: bool = True  # false: tokens hold geometry only
    pooling: Annotated[Literal["attention", "mean"], AnyCase] = "attention"
    summary: bool = True
    prior: bool = True
    # true: the prior is also added straight to the correction, which a small cohort cannot learn to
    # do. false: as published. auto: on a small cohort, the validation photos choose.
    shortcut: Annotated[Literal["auto"], AnyCase] | bool = "auto"
    gate: bool = True  # false: g = 1
    residual: bool = True  # false: the fused evidence gives the logits itself

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % self.heads:
            raise ValueError("`width` must be a multiple of `heads`")
        return self

    def shortcuts(self, photos: int, scale: Scale) -> tuple[bool, ...]:
        """List the values of `shortcut` to try. A schedule of the user's own is left alone."""
        if not (self.prior and self.residual and scale.count_limits):
            return (False,)
        if self.shortcut != "auto":
            return (bool(self.shortcut),)
        published = LoopSettings()
        tuned = (self.epochs, self.learning_rate) != (published.epochs, published.learning_rate)
        return (False,) if tuned or photos >= SMALL_COHORT else (False, True)


class LensGrf(OnGlobalHead, OnBoxes):
    fitted_file = "fusion.safetensors"
    gpu = True

    kind: str = "lens_grf"
    max_lesions: PositiveInt = 16  # the most confident boxes become tokens
    patch_encoder: Name = "patch"
    prior_smoothing: ProperShare = 0.08
    fusion: FusionSettings = FusionSettings()

    def inputs(self) -> Inputs:
        patches = Patches(self.patch_encoder, self.max_lesions)
        return super().inputs()._replace(lesions=self.lesions(), patches=patches)

    def unread(self) -> dict[str, str]:
        idle = super().unread()
        if not self.fusion.appearance:
            idle |= dict.fromkeys(["patch_encoder", "fusion.patch_width"], "`appearance` is false")
        if not self.fusion.residual:
            idle |= dict.fromkeys(["fusion.gate", "fusion.anchor_weight"], "`residual` is false")
        return idle

    def faults(self, scale: Scale) -> Iterator[Fault]:
        yield from super().faults(scale)
        if (limits := scale.count_limits) and self.fusion.count_cap <= limits[-1]:
            yield Fault(
                f"`fusion.count_cap` must be above the scale's last count limit, {limits[-1]}."
            )

    @property
    def falls_back(self) -> bool:
        return self.fusion.residual
