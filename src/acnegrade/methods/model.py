"""What every method does, and the stage that fits one in a fold and predicts with what it saved."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Generic

from acnegrade.errors import UserError
from acnegrade.files import atomic_write
from acnegrade.kinds import subclasses_in
from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.methods.prediction import Prediction, add_counts_and_flags, join_by_visit
from acnegrade.methods.spec import M, Method, ModelJob
from acnegrade.runtime import Runtime
from acnegrade.scale import Scale
from acnegrade.store.tables import require_boxes, write_table


class Model(ABC, Generic[M]):
    def __init__(self, spec: M, scale: Scale, runtime: Runtime) -> None:
        self.spec, self.scale, self.runtime = spec, scale, runtime

    def fit(self, fold: Fold, features: Features) -> None:
        """Learn from the fold's training and validation photos."""

    def save(self, path: Path) -> None:
        """Write what was learnt into one file. It goes into bundles, so it names no photo."""

    def load(self, path: Path) -> None:
        """Take up what `save` wrote."""

    @abstractmethod
    def predict(self, features: Features) -> Iterable[Prediction]:
        """Yield a prediction for each photo, or for each seed and photo."""

    def together(self, views: Sequence[Prediction]) -> Sequence[Prediction]:
        """A model that learnt from the grades of visits gives each view its visit's answer."""
        return views

    def regrade(self, prediction: Prediction, share: float) -> Prediction:
        """Grade a photo as if it had only this share of its lesions, if the model can."""
        return prediction

    def follow_detector(self, path: Path, counted: bool) -> None:
        """Change what `save` wrote to suit a fine-tuned detector, which may have learnt a site's
        counts. Only a spec that `finetunes` needs this."""

    def cross_validated(self, fold: Fold, features: Features) -> Iterable[Prediction]:
        """After `fit`, predict the photos that it learnt from, with copies of the model that did
        not. They take the place of those from `predict`, and so keep calibration honest."""
        return ()


def create_model(
    spec: Method, scale: Scale, runtime: Runtime, fitted: Path | None = None
) -> Model[Any]:
    """Create the model of a spec's kind, and load it from the file `fitted` if there is one."""
    [kind] = subclasses_in(spec.module("model"), Model)  # type: ignore[type-abstract]
    model = kind(spec, scale, runtime)
    if fitted:
        model.load(fitted)
    return model


def run_model(
    job: ModelJob,
    runtime: Runtime,
    labels: Path,
    splits: Path,
    out: Path,
    fitted: Path | None = None,
    **files: Path,
) -> None:
    fold, inputs = Fold.read(splits, labels, job.fold), job.method.inputs()
    everyone, held_out = list(fold.splits), fold.photos("validation", "test")
    features = Features.read(inputs, everyone, files)
    if inputs.lesions:
        needed = everyone if inputs.lesions.of_training_photos else held_out
        require_boxes(job.name, needed, features.lesions or ())

    model = create_model(job.method, job.scale, runtime)
    try:
        model.fit(fold, features.of(fold.labels))
    except UserError as error:
        raise UserError(f"The model `{job.name}`, in fold {job.fold}: {error}") from error
    if fitted:
        with atomic_write(fitted) as draft:
            model.save(draft)

    predictions = {(one.seed, one.photo): one for one in model.cross_validated(fold, features)}
    # Through its file, as in a bundle.
    model = create_model(job.method, job.scale, runtime, fitted)
    visit = {photo: views[0] for views in fold.visits(held_out) for photo in views}
    for one in join_by_visit(model.predict(features.of(held_out)), visit, model.together):
        predictions.setdefault((one.seed, one.photo), one)
    rows = (
        one.row(job.synthetic, inputs.privileged)
        | {"model": job.name, "fold": job.fold, "split": fold.splits[one.photo]}
        for one in add_counts_and_flags(predictions.values(), features)
    )
    write_table(out, "predictions", rows)
