"""The trial stage: frozen models on labelled photos, whose grades it never reads.

At home, each fold meets its own test photos, as they are or under stress. On another cohort, all
folds meet every photo, but for those that they were trained on in some form.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acnegrade.boxes import Boxes, as_boxes, typical_side
from acnegrade.cohorts.groups import groups_of, links_of
from acnegrade.cohorts.photos import DecodedPhoto, Photo, read_photos
from acnegrade.config.jobs import TrialJob
from acnegrade.config.schema import Stress, Stresses
from acnegrade.errors import UserError
from acnegrade.files import seed_from
from acnegrade.grading.bundle import Bundle
from acnegrade.grading.examination import Examiner, Findings, refusals_of
from acnegrade.grading.grader import Grader
from acnegrade.grading.reading import Reading
from acnegrade.grading.routing import SHIPPED_ROUTING, read_routing
from acnegrade.grading.stress import STRESSES
from acnegrade.runtime import Runtime
from acnegrade.store.box_table import read_box_records, read_boxes
from acnegrade.store.cache import Cache, cached, photo_key
from acnegrade.store.records import Record
from acnegrade.store.segments import RecordSegments
from acnegrade.store.tables import read_splits, read_table, write_table


class Tables(NamedTuple):
    photos: Path
    labels: Path  # for the photos that the cohort uses, and their subjects
    boxes: Path
    splits: Path  # of the cohort that the models were trained on
    duplicates: Path


def run_trial(
    job: TrialJob, bundles: Sequence[Bundle], tables: Tables, runtime: Runtime, out: Path
) -> None:
    used = {row["photo"] for row in read_table(tables.labels, "labels", ["photo"])}
    photos = [photo for photo in read_photos(tables.photos) if photo.photo in used]
    rows: list[Record] = []
    for fold in bundles[0].folds():
        splits, examiners = (
            read_splits(tables.splits, fold),
            [Examiner(b, [fold], runtime) for b in bundles],
        )
        if job.source:
            seen = _trained_on(job, splits, tables)
            unseen = [photo for photo in photos if photo.photo not in seen]
        else:
            unseen = [photo for photo in photos if splits.get(photo.photo) == "test"]
        if job.stress:
            rows += _stressed(job, job.stress, unseen, examiners, runtime)
        else:
            rows += _as_they_are(job, unseen, examiners, tables.boxes, runtime)
    if not rows:
        raise UserError(
            f"Every photo of the cohort `{job.cohort}` shows a face that the models were trained "
            "on."
        )
    write_table(out, "predictions", rows)


def _trained_on(job: TrialJob, splits: Mapping[str, str], tables: Tables) -> set[str]:
    """The photos of every subject or face of which the models have seen one."""
    assert job.source is not None
    source, pairs = job.source, read_table(tables.duplicates, "duplicates")

    def was_seen(cohort: str, photo: str) -> bool:
        return cohort in source.helpers or (
            cohort == source.cohort and splits.get(photo, "test") != "test"
        )

    copies = {
        pair[ours]
        for pair in pairs
        for ours, theirs in [("first", "second"), ("second", "first")]
        if pair[f"{ours}_cohort"] == job.cohort and was_seen(pair[f"{theirs}_cohort"], pair[theirs])
    }
    subjects = {
        row["photo"]: row for row in read_table(tables.labels, "labels", ["photo", "subject"])
    }
    groups = groups_of(subjects, links_of(job.cohort, subjects, pairs))
    return {photo for group in groups if not copies.isdisjoint(group) for photo in group}


def _as_they_are(
    job: TrialJob, photos: list[Photo], examiners: Sequence[Examiner], boxes: Path, runtime: Runtime
) -> Iterator[Record]:
    refused = dict(zip(photos, refusals_of(photos, runtime, runtime.cache), strict=True))
    for examiner in examiners:
        recipe, grader = examiner.bundle.recipe, _grader(examiner)
        sources: dict[str, Mapping[str, Boxes] | None] = {recipe.model: None}
        if recipe.privileged:
            sources = {
                f"{recipe.model} [{r}]": read_boxes(boxes, r).by_photo
                for r in read_box_records(boxes)
            }
        for name, given in sources.items():
            if its := [photo for photo in photos if given is None or photo.photo in given]:
                for photo, reading in zip(
                    its, examiner.members[0].read(its, runtime.cache, given), strict=True
                ):
                    yield {
                        **_row(job, grader, photo, reading, refused[photo]),
                        "model": name,
                    }


def _stressed(
    job: TrialJob,
    stress: Stress,
    photos: list[Photo],
    examiners: Sequence[Examiner],
    runtime: Runtime,
) -> Iterator[Record]:
    levels = {"none": 0, **stress.model_dump(include=set(Stresses.model_fields), exclude_none=True)}
    sample = sorted(photos, key=lambda photo: seed_from("stress", photo.sha256))[: stress.photos]

    def compute(missing: list[tuple[Photo, str]]) -> Iterator[Record]:
        for photo, name in missing:
            changed = DecodedPhoto.of(STRESSES[name](photo.image(), levels[name]), photo.sha256)
            memory: Cache = {}
            readings = [examiner.members[0].read([changed], memory)[0] for examiner in examiners]
            yield Findings("", refusals_of([changed], runtime, memory)[0], readings).record()

    items = [
        (photo_key(p.sha256, name, level), (p, name))
        for p in sample
        for name, level in levels.items()
    ]
    recipe, graders = [e.identity for e in examiners], [_grader(e) for e in examiners]
    records = cached(runtime.cache, "stress", recipe, RecordSegments(), items, compute)
    for (_, (photo, name)), found in zip(items, map(Findings.of, records), strict=True):
        for grader, reading in zip(graders, found.readings, strict=True):
            yield {**_row(job, grader, photo, reading, found.refusals), "stress": name}


def _grader(examiner: Examiner) -> Grader:
    return Grader(examiner, read_routing(SHIPPED_ROUTING, examiner.bundle.scale), None, None)


def _row(
    job: TrialJob,
    grader: Grader,
    photo: Photo,
    reading: Reading,
    refusals: list[str],
) -> Record:
    examiner = grader.examiner
    recipe, verdict = examiner.bundle.recipe, grader.judge.verdict([reading])
    places = job.source.mapping if job.source else range(job.grades)
    probabilities, anchor, guarded = (
        None if values is None else np.bincount(places, values, job.grades).tolist()
        for values in (reading.probabilities, reading.anchor, verdict.probabilities)
    )
    marks = {"synthetic": job.synthetic or recipe.synthetic, "privileged": recipe.privileged}
    return {
        **{name: getattr(reading, name) for name in ("count", "gate", "correction")},
        "photo": photo.photo,
        "model": recipe.model,
        "fold": examiner.folds[0],
        "split": "test",
        "stress": "none",
        "route": grader.worded(
            "", Findings(refusals=refusals), None if refusals else verdict
        ).route,
        "probabilities": probabilities,
        "anchor": anchor,
        "guarded": guarded,
        "grade": int(np.argmax(probabilities or [])),
        "plausible": sorted({places[grade] for grade in verdict.plausible}),
        "lesion_size": typical_side(as_boxes(reading.boxes)) if reading.boxes else None,
        "flags": [name for name in marks if marks[name]] + refusals + verdict.flags,
    }
