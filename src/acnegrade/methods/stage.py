"""The stage that fits any method in one fold, and predicts with what it saved."""

from pathlib import Path

from acnegrade.errors import UserError
from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.methods.model import build_model, loaded
from acnegrade.methods.prediction import by_visit, completed
from acnegrade.methods.spec import ModelJob
from acnegrade.runtime import Runtime
from acnegrade.store.atomic import atomic_write
from acnegrade.store.box_table import require_boxes
from acnegrade.store.tables import write_table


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

    model = build_model(job.method, job.scale, runtime)
    try:
        model.fit(fold, features.of(fold.labels))
    except UserError as error:
        raise UserError(f"The model `{job.name}`, in fold {job.fold}: {error}") from error
    if fitted:
        with atomic_write(fitted) as draft:
            model.save(draft)

    predictions = {(one.seed, one.photo): one for one in model.cross_validated(fold, features)}
    # Through its file, as in a bundle.
    model = loaded(job.method, job.scale, runtime, fitted)
    visit = {photo: views[0] for views in fold.visits(held_out) for photo in views}
    for one in by_visit(model.predict(features.of(held_out)), visit, model.together):
        predictions.setdefault((one.seed, one.photo), one)
    rows = (
        one.row(job.synthetic, inputs.privileged)
        | {"model": job.name, "fold": job.fold, "split": fold.splits[one.photo]}
        for one in completed(predictions.values(), features)
    )
    write_table(out, "predictions", rows)
