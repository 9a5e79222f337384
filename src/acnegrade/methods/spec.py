"""What every method declares. The workflow reads this, so it loads without NumPy or torch."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, ClassVar, Generic, NamedTuple, TypeVar

from pydantic import BeforeValidator, SerializeAsAny

from acnegrade.kinds import Kind
from acnegrade.methods.inputs import Inputs, Lesions
from acnegrade.scale import Scale
from acnegrade.schema import RATER
from acnegrade.settings import Name, Settings, Share, Text


class Fault(NamedTuple):
    message: str
    lacking: bool = False  # nothing is misspelt: the cohort just cannot feed this model


NO_LIMITS = Fault("the cohort's scale has no `count_limits`. Leave the model out of `run`.", True)


class Method(Kind):
    fitted_file: ClassVar[str | None] = "model.json"  # None: it fits nothing of its own
    gpu: ClassVar[bool] = False  # its job asks for one, if there is one
    graded_confidence: ClassVar[bool] = True  # false: its probabilities only restate its grade
    joins_views: ClassVar[bool] = False  # it learns a visit's grade from the views together
    finetunes: ClassVar[bool] = False  # it still works once a site has fine-tuned its detector
    balancing: ClassVar[str] = ""  # for the model card: how it evens out rare grades, if it does

    cohort: Name = "unnamed"  # the config always names it, and a bundle never
    ablates: Name | None = None

    @abstractmethod
    def inputs(self) -> Inputs: ...

    def faults(self, scale: Scale) -> Iterator[Fault]:
        """Yield the settings that do not fit together, or do not fit the cohort's scale."""
        yield from ()

    @property
    def uses_count_limits(self) -> bool:
        return self.inputs().lesions is not None

    @property
    def needs_counts(self) -> bool:
        """Tell whether it is pointless on a detector that learnt from grades alone."""
        return False

    @property
    def falls_back(self) -> bool:
        """Tell whether a bundle gives the global head's answer for a photo that looks shifted."""
        return False


class OnBoxes(Method):
    """A base for methods that read boxes."""

    boxes: Name = "yolo"
    rater: Text | None = None
    confidence: Share = 0.075

    def lesions(self, of_training_photos: bool = True) -> Lesions:
        confidence = 0 if self.boxes == RATER else self.confidence
        return Lesions(self.boxes, self.rater, confidence, of_training_photos)

    def unread(self) -> dict[str, str]:
        idle = {"confidence": "all of a rater's boxes are used"} if self.boxes == RATER else {}
        return super().unread() | idle


AnyMethod = Annotated[SerializeAsAny[Method], BeforeValidator(Method.parse_kind)]
M = TypeVar("M", bound=Method)


class ModelJob(Settings):
    name: str
    method: AnyMethod
    fold: int
    scale: Scale
    synthetic: bool


class Run(NamedTuple, Generic[M]):
    """One model in one fold, as a method's `report.py` is told of it."""

    name: str
    label: str  # the name to show, with its mark if the model is privileged
    spec: M
    scale: Scale
    fold: int
    fitted: Path
