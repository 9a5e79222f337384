"""The stage that trains one fold's model again and again, on fewer labels.

Each point runs the study's own stages on a splits table that holds labels back. The tokens come
from the study, and the trained heads stay in the cache, so a killed job loses one point at most.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from acnegrade.cohorts.training_labels import TrainingLabels, hold_back_labels
from acnegrade.detectors.spec import DetectorJob
from acnegrade.detectors.stages import detect_lesions, train_detector
from acnegrade.errors import UserError
from acnegrade.methods.model import run_model
from acnegrade.methods.spec import ModelJob
from acnegrade.progress import Progress, warn
from acnegrade.runtime import Runtime
from acnegrade.schema import UNGRADED, LearnFrom
from acnegrade.store.tables import (
    SplitRow,
    read_boxes,
    read_frame,
    read_leaked,
    read_table,
    write_table,
)


def train_points(
    model: ModelJob,
    detector: DetectorJob,
    sizes: Sequence[int],
    seed: int,
    runtime: Runtime,
    photos: Sequence[Path],
    labels: Sequence[Path],
    boxes: Sequence[Path],
    tokens: Sequence[Path],
    duplicates: Path,
    splits: Path,
    out: Path,
    weights: Path | None = None,
) -> None:
    """Write each point's predictions for the test photos. `sizes` are the numbers of labelled
    photos to try. The files are those that the detector trains from, all of the model's cohort."""
    train = partial(train_detector, detector, runtime, photos, labels, boxes, duplicates)
    method, shown = model.method, TrainingLabels.read(splits, labels[0], model.fold)

    def predictions(rows: list[SplitRow], at: Path) -> pl.DataFrame:
        used = {row["photo"] for row in rows}
        write_table(at / "splits", "splits", rows)
        write_table(at / "photos", "photos", (r for r in scanned if r["photo"] in used))
        files = {"photos": at / "photos", "boxes": at / "boxes"}
        files |= {"density": at / "density"} if method.inputs().density else {}
        train(at / "detector", at / "splits", weights, tokens)
        detect_lesions(
            detector,
            runtime,
            at / "photos",
            at / "detector",
            at / "boxes",
            tokens,
            files.get("density"),
        )
        fitted = at / "fitted" if method.fitted_file else None
        run_model(model, runtime, labels[0], at / "splits", at / "out", fitted, **files)
        predicted = read_frame(at / "out", "predictions")
        return predicted.filter(~pl.col("photo").is_in(leaked), split="test")

    scanned, boxed = read_table(photos[0], "photos"), shown.boxed(read_boxes(boxes[0]))
    graded = [row for row in shown.rows.values() if row["split"] != UNGRADED]
    leaked = read_leaked(splits)
    if all(row["photo"] in leaked for row in graded if row["split"] == "test"):
        raise UserError(
            f"Every test photo of fold {model.fold} is leaked, so no learning curve can be "
            "scored. Set the cohort's `splits: drawn`."
        )
    points, found = list(_curve_points(detector, sizes, graded, boxed)), list[pl.DataFrame]()
    progress = Progress("points of the curve", len(points))
    out.parent.mkdir(parents=True, exist_ok=True)
    for name, limits in points:
        with TemporaryDirectory(prefix=".partial-", dir=out.parent) as scratch:
            rows = hold_back_labels(graded, limits, shown.labels, boxed, seed)
            try:
                found.append(predictions(rows, Path(scratch)).with_columns(model=pl.lit(name)))
            except UserError as error:
                warn(f"the learning curve has no point for {name}: {error}")
        progress.advance()
    if not found:
        raise UserError(f"No point of the learning curve could be trained in fold {model.fold}.")
    totals = {"graded": sum(row["split"] != "test" for row in graded), "boxed": len(boxed)}
    write_table(out, "predictions", pl.concat(found), totals=totals)


def _curve_points(
    job: DetectorJob, sizes: Sequence[int], rows: list[SplitRow], boxed: set[str]
) -> Iterator[tuple[str, LearnFrom]]:
    """Yield each point's name and limits. The graded photos come with no boxes or counts, and the
    boxed ones beside all grades."""
    if not job.detector.needs_boxes:
        graded = sum(row["split"] != "test" for row in rows)
        for size in [*(size for size in sizes if size < graded), None]:
            yield f"graded {size or 'all'}", LearnFrom(photos=size, counts=0, boxes=0)
    if boxed:
        for size in [*(size for size in sizes if size < len(boxed)), None]:
            yield f"boxed {size or 'all'}", LearnFrom(counts=0, boxes=size)
