"""The trial stage: frozen models on labelled photos, whose grades they never see.

At home, each fold meets its own test photos, as they are or under stress. On another cohort, all
folds meet every photo, but for those that they were trained on in some form.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from acnegrade.boxes import Boxes
from acnegrade.cohorts.groups import linked_to, visit_key
from acnegrade.cohorts.photos import DecodedPhoto, Photo, read_photos
from acnegrade.errors import UserError
from acnegrade.evaluation.guards import score_guards
from acnegrade.features.augmentation import STRESSES
from acnegrade.features.quality import cached_quality
from acnegrade.files import seed_from
from acnegrade.inference.assessor import Assessor
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.examination import Findings, find_refusals
from acnegrade.inference.verdict import Verdict
from acnegrade.jobs import TrialJob
from acnegrade.methods.prediction import Prediction, by_visit
from acnegrade.runtime import Runtime
from acnegrade.schema import Stress, Stresses
from acnegrade.store.cache import Cache, RecordSegments, cached, photo_key
from acnegrade.store.records import Record
from acnegrade.store.tables import (
    read_all_boxes,
    read_labels,
    read_leaked,
    read_splits,
    write_table,
)


def run_trial(
    job: TrialJob,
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
    """`splits` are those of the cohort that the models were trained on."""
    used, opened = read_labels(labels), [Bundle.open(folder, job.encoders) for folder in bundles]
    cohort = [photo for photo in read_photos(photos) if photo.photo in used]
    visits, rows = {photo: visit_key(label) for photo, label in used.items()}, list[Record]()
    leaked = set() if job.source else read_leaked(splits)
    for fold in opened[0].folds():
        sides, assessors = (
            read_splits(splits, fold),
            [Assessor(bundle, runtime, fold) for bundle in opened],
        )
        if job.source:
            trained_on = {photo for photo, split in sides.items() if split != "test"}
            seen = {job.source.cohort: trained_on, **dict.fromkeys(job.source.helpers)}
            barred = linked_to(job.cohort, used, duplicates, seen)
            unseen = [photo for photo in cohort if photo.photo not in barred]
        else:
            unseen = [photo for photo in cohort if sides.get(photo.photo) == "test"]
        if job.stress:
            scored = [photo for photo in unseen if photo.photo not in leaked]
            rows += _stressed(job, job.stress, scored, assessors, runtime)
        else:
            rows += _as_they_are(job, unseen, visits, assessors, boxes, runtime)
    if not rows:
        raise UserError(
            f"Every photo of the cohort `{job.cohort}` shows a face that the models were trained "
            "on."
        )
    write_table(out, "predictions", rows)
    score_guards(job, out, labels, scores, duplicates, leaked)


def _as_they_are(
    job: TrialJob,
    photos: list[Photo],
    visits: Mapping[str, object],
    assessors: Sequence[Assessor],
    boxes: Path,
    runtime: Runtime,
) -> Iterator[Record]:
    measured = dict(zip(photos, cached_quality(photos, runtime, runtime.cache), strict=True))
    for assessor in assessors:
        [fold] = assessor.folds
        refused = {p: fold.refusals(p, quality, runtime.cache) for p, quality in measured.items()}
        model = assessor.bundle.blueprint.model
        sources: Mapping[str, Mapping[str, Boxes] | None] = {model: None}
        if assessor.bundle.blueprint.privileged:
            sources = {
                f"{model} [{rater}]": drawn for rater, drawn in read_all_boxes(boxes).items()
            }
        for name, given in sources.items():
            if chosen := [photo for photo in photos if given is None or photo.photo in given]:
                predictions = by_visit(
                    fold.predict(chosen, runtime.cache, given), visits, fold.together
                )
                for photo, prediction in zip(chosen, predictions, strict=True):
                    yield _row(job, assessor, prediction, refused[photo]) | {"model": name}


def _stressed(
    job: TrialJob,
    stress: Stress,
    photos: list[Photo],
    assessors: Sequence[Assessor],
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
            folds = [assessor.folds[0] for assessor in assessors]
            predictions = [fold.predict([changed], memory)[0] for fold in folds]
            record = Findings(predictions=predictions).record()
            refused = [find_refusals([changed], fold, memory)[0] for fold in folds]
            yield record | {"refusals": json.dumps(refused)}

    items = [(photo_key(p.key, n, level), (p, n)) for p in sample for n, level in levels.items()]
    recipe = [assessor.bundle.identity([assessor.folds[0].number]) for assessor in assessors]
    records = cached(runtime.cache, "stress", recipe, RecordSegments(), items, compute)
    for (_, (photo, name)), record in zip(items, records, strict=True):
        by_model = (
            assessors,
            Findings.from_record(record).predictions,
            json.loads(record["refusals"]),
        )
        for found in zip(*by_model, strict=True):
            yield _row(job, *found) | {"photo": photo.photo, "stress": name}


def _row(job: TrialJob, assessor: Assessor, prediction: Prediction, refusals: list[str]) -> Record:
    blueprint, verdict = assessor.bundle.blueprint, assessor.verdict([prediction])
    places = job.source.mapping if job.source else range(job.grades)
    probabilities = np.bincount(places, prediction.probabilities, job.grades).astype(float)
    flags = list(dict.fromkeys(refusals + verdict.flags))  # `no_face` is in both
    mapped = replace(prediction, probabilities=probabilities, flags=flags)
    branches = {"anchor": prediction.global_probabilities, "guarded": verdict.probabilities}
    return {
        **mapped.row(job.synthetic or blueprint.synthetic, blueprint.privileged),
        **{
            n: np.bincount(places, values, job.grades)
            for n, values in branches.items()
            if values is not None
        },
        "model": blueprint.model,
        "fold": assessor.folds[0].number,
        "split": "test",
        "stress": "none",
        "route": assessor.worded("", Verdict(flags=refusals) if refusals else verdict).route,
        "plausible": sorted({places[grade] for grade in verdict.plausible}),
    }
