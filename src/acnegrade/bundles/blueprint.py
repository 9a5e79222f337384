"""How a frozen model goes from a photo to its answer. It names no folder, cohort or person."""

from pathlib import Path
from typing import Any

from acnegrade.cohorts.photos import Photo
from acnegrade.config.fields import EncoderPrecision, Name, Settings
from acnegrade.config.jobs import TokensJob, taken_from
from acnegrade.config.schema import Mask
from acnegrade.detectors.spec import AnyDetector
from acnegrade.features.tokens import input_size
from acnegrade.methods.spec import AnyMethod
from acnegrade.scale import Scale
from acnegrade.store.records import Record
from acnegrade.store.tables import read_facts
from acnegrade.workflow.described import Described


class FrozenEncoder(Settings):
    name: Name
    size: int  # for a grid of tokens, the photo's side
    precision: EncoderPrecision
    layers: tuple[int, ...] | None
    tile: int | None
    skip_skinless: bool = False
    worsened_views: int = 0


class FrozenFinder(FrozenEncoder):
    weights: tuple[float, ...]  # of the face finder, and then its bias


class BundleConfig(Settings):
    model: str
    method: AnyMethod
    detector: AnyDetector | None
    scale: Scale
    synthetic: bool
    lesion_size: float | None
    mask: Mask | None
    face: FrozenEncoder | None
    patch: FrozenEncoder | None
    dense: tuple[FrozenEncoder, ...]
    finder: FrozenFinder | None = None

    @classmethod
    def from_study(
        cls, described: Described, photos: list[Photo], frames: Path | None = None
    ) -> "BundleConfig":
        """The side at which the cohort's photos were encoded holds for new ones too. `frames` is
        its table of faces."""

        def frozen(name: str, **changes: object) -> FrozenEncoder:
            return taken_from(described.encoders[name], FrozenEncoder, name=name, **changes)

        def dense(name: str) -> FrozenEncoder:
            return frozen(
                name,
                size=input_size(
                    TokensJob.from_encoder(described.encoders[name], described.lesion_size), photos
                ),
            )

        def finder(facts: Record) -> FrozenFinder:
            [name] = {
                encoder.face_finder
                for encoder in described.encoders.values()
                if encoder.face_finder
            }
            learnt = {"precision": facts["recipe"][0]["precision"], "weights": facts["weights"]}
            return taken_from(
                described.encoders[name], FrozenFinder, name=name, tile=None, **learnt
            )

        inputs = described.method.inputs()
        return taken_from(
            described,
            cls,
            model=described.name,
            face=inputs.faces and frozen(inputs.faces.encoder, tile=None),
            patch=inputs.patches and frozen(inputs.patches.encoder, tile=None),
            dense=tuple(
                map(dense, described.detector.token_encoders if described.detector else ())
            ),
            finder=finder(read_facts(frames, "frames")) if frames else None,
        )

    def stored(self) -> dict[str, Any]:
        private = {
            "method": {"cohort", "ablates", "rater"},
            "detector": {"cohorts", *(self.detector.training_only if self.detector else ())},
        }
        return self.model_dump(
            mode="json", exclude=private | ({} if self.finder else {"finder": True})
        )

    @property
    def encoders(self) -> list[FrozenEncoder]:
        return list(filter(None, [self.face, self.patch, *self.dense, self.finder]))

    @property
    def worsened_views(self) -> int:
        return max((encoder.worsened_views for encoder in self.dense), default=0)

    @property
    def precisions(self) -> set[str]:
        return {encoder.precision for encoder in self.encoders}

    def in_precision(self, wanted: str, instead_of: str | None) -> "BundleConfig":
        def changed(encoder: FrozenEncoder | None) -> FrozenEncoder | None:
            if encoder is None or instead_of not in (None, encoder.precision):
                return encoder
            return encoder.model_copy(update={"precision": wanted})

        single = {name: changed(getattr(self, name)) for name in ("face", "patch", "finder")}
        return self.model_copy(update={**single, "dense": tuple(map(changed, self.dense))})

    @property
    def privileged(self) -> bool:
        return self.method.inputs().privileged
