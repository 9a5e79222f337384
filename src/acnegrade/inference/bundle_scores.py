"""Frozen models on labelled photos, whose grades they never see.

At home, each fold meets its own test photos: as they are, with grafts, or under stress. On another
cohort, all folds meet every photo, but for those that they were trained on in some form.
`site_scores.py` makes the same rows for bundles that come from elsewhere.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from acnegrade.boxes import Boxes
from acnegrade.cohorts.groups import linked_to, person_by_photo, visit_key
from acnegrade.cohorts.photos import DecodedPhoto, Photo, read_photos
from acnegrade.errors import UserError
from acnegrade.evaluation.guards import score_guards, score_responsiveness
from acnegrade.evaluation.intervals import Resampling
from acnegrade.features.augmentation import STRESSES
from acnegrade.files import seed_from
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.grader import Grader, from_record, to_record
from acnegrade.inference.guards import GuardedPrediction
from acnegrade.inference.responsiveness import choose_photos, count_changed_photos
from acnegrade.jobs import BundleScoresJob
from acnegrade.methods.prediction import Prediction, join_by_visit
from acnegrade.runtime import Runtime
from acnegrade.schema import Stress, Stresses
from acnegrade.store.cache import Cache, RecordSegments, cached, photo_key
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import (
    as_stored,
    read_all_boxes,
    read_boxes,
    read_duplicates,
    read_labels,
    read_leaked,
    read_splits,
    write_table,
)


def score_bundles(
    job: BundleScoresJob,
    runtime: Runtime,
    bundles: Sequence[Path],
    photos: Path,
    labels: Path,
    boxes: Path,
    splits: Path,
    duplicates: Path,
    out: Path,
    scores: Path,
) -> None:
    """Write the bundles' predictions and their guards' scores. `splits` are those of the cohort
    that the models were trained on."""
    used, opened = read_labels(labels), [Bundle.open(folder, job.encoders) for folder in bundles]
    cohort = [photo for photo in read_photos(photos) if photo.photo in used]
    visits, rows = {photo: visit_key(label) for photo, label in used.items()}, list[Record]()
    leaked = set() if job.source else read_leaked(splits)
    by_fold = {fold: read_splits(splits, fold) for fold in opened[0].folds()}
    tested = {photo for sides in by_fold.values() for photo in sides if sides[photo] == "test"}
    to_graft = choose_photos(p for p in cohort if p.photo in tested and p.photo not in leaked)
    drawn, responses = {} if job.source else read_boxes(boxes), list[Record]()
    for fold, sides in by_fold.items():
        graders = [Grader(bundle, runtime, fold) for bundle in opened]
        if job.source:
            trained_on = {photo for photo, split in sides.items() if split != "test"}
            seen = {job.source.cohort: trained_on, **dict.fromkeys(job.source.helpers)}
            barred = linked_to(job.cohort, used, duplicates, seen)
            unseen = [photo for photo in cohort if photo.photo not in barred]
        else:
            unseen = [photo for photo in cohort if sides.get(photo.photo) == "test"]
        scored = [photo for photo in unseen if photo.photo not in leaked]
        if job.stress:
            rows += _stressed_rows(job, job.stress, scored, graders, runtime)
            continue
        rows += _plain_rows(job, unseen, visits, graders, boxes, runtime)
        if not job.source:
            lesions = {p: drawn[p.photo].ranked() for p in scored if p.photo in drawn}
            chosen, folds = [p for p in scored if p in to_graft], [g.folds[0] for g in graders]
            responses += count_changed_photos(chosen, lesions, folds, runtime.cache)
            to_graft -= set(chosen)  # two folds may test one photo
    if not rows:
        raise UserError(
            f"Every photo of the cohort `{job.cohort}` shows a face that the models were trained "
            "on."
        )
    write_table(out, "predictions", rows)
    persons = person_by_photo(job.cohort, used, read_duplicates(duplicates))
    resampling = Resampling(job.resamples, job.seed)
    models = score_guards(prediction_frame(rows), used, persons, resampling, leaked)
    responsiveness = score_responsiveness(responses, persons)
    write_record(scores, "guard_scores", {"models": models, "responsiveness": responsiveness})


def prediction_row(
    grader: Grader, prediction: Prediction, guarded: GuardedPrediction, refusals: Sequence[str] = ()
) -> Record:
    """Make a row of the predictions table, with the model's own output and the bundle's answer."""
    config = grader.bundle.config
    flags = list(dict.fromkeys([*refusals, *guarded.flags]))  # `no_face` is in both
    routed = GuardedPrediction(flags=list(refusals)) if refusals else guarded
    return replace(prediction, flags=flags).row(config.synthetic, config.privileged) | {
        "model": config.model,
        "fold": grader.folds[0].number,
        "split": "test",
        "stress": "none",
        "anchor": prediction.global_probabilities,
        "guarded": guarded.probabilities,
        "plausible": guarded.plausible,
        "route": grader.to_grade(routed).route,
    }


def prediction_frame(rows: Iterable[Record]) -> pl.DataFrame:
    """Tabulate such rows at the precision with which they are stored."""
    return pl.DataFrame(as_stored("predictions", list(rows)))


def _plain_rows(
    job: BundleScoresJob,
    photos: list[Photo],
    visits: Mapping[str, object],
    graders: Sequence[Grader],
    boxes: Path,
    runtime: Runtime,
) -> Iterator[Record]:
    for grader in graders:
        [fold] = grader.folds
        refused = fold.refusals_by_photo(photos, runtime.cache)
        model = grader.bundle.config.model
        sources: Mapping[str, Mapping[str, Boxes] | None] = {model: None}
        if grader.bundle.config.privileged:
            by_rater = read_all_boxes(boxes)
            sources = {f"{model} [{rater}]": drawn for rater, drawn in by_rater.items()}
        for name, given in sources.items():
            if chosen := [photo for photo in photos if given is None or photo.photo in given]:
                predictions = join_by_visit(
                    fold.predict(chosen, runtime.cache, given), visits, fold.together
                )
                for photo, prediction in zip(chosen, predictions, strict=True):
                    yield _row(job, grader, prediction, refused[photo]) | {"model": name}


def _stressed_rows(
    job: BundleScoresJob,
    stress: Stress,
    photos: list[Photo],
    graders: Sequence[Grader],
    runtime: Runtime,
) -> Iterator[Record]:
    levels = {"none": 0, **stress.model_dump(include=set(Stresses.model_fields), exclude_none=True)}
    sample = sorted(photos, key=lambda photo: seed_from("stress", photo.sha256))[: stress.photos]

    def compute(missing: list[tuple[Photo, str]]) -> Iterator[Record]:
        for photo, name in missing:
            changed = DecodedPhoto.from_image(
                STRESSES[name](photo.image(), levels[name]), photo.sha256
            )
            memory: Cache = {}
            folds = [grader.folds[0] for grader in graders]
            predictions = [fold.predict([changed], memory)[0] for fold in folds]
            refused = [fold.refusals(changed, memory) for fold in folds]
            yield to_record(predictions) | {"refusals": json.dumps(refused)}

    items = [(photo_key(p.sha256, n, level), (p, n)) for p in sample for n, level in levels.items()]
    recipe = [grader.bundle.identity([grader.folds[0].number]) for grader in graders]
    records = cached(runtime.cache, "stress", recipe, RecordSegments(), items, compute)
    for (_, (photo, name)), record in zip(items, records, strict=True):
        predictions, refusals = from_record(record)[0], json.loads(record["refusals"])
        for grader, prediction, refused in zip(graders, predictions, refusals, strict=True):
            yield _row(job, grader, prediction, refused) | {"photo": photo.photo, "stress": name}


def _row(
    job: BundleScoresJob, grader: Grader, prediction: Prediction, refusals: list[str]
) -> Record:
    """Make one fold's row, on the scale of the cohort that is scored."""
    row = prediction_row(grader, prediction, grader.guard([prediction]), refusals)
    places = job.source.mapping if job.source else range(job.grades)
    for column in ("probabilities", "anchor", "guarded"):
        if row[column] is not None:
            row[column] = np.bincount(places, row[column], job.grades)
    return row | {
        "grade": int(row["probabilities"].argmax()),
        "plausible": sorted({places[grade] for grade in row["plausible"]}),
        "flags": list(dict.fromkeys(["synthetic"] * job.synthetic + row["flags"])),
    }
