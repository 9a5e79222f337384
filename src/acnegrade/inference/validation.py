"""Evaluating bundles on a site's graded photos."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from acnegrade.cohorts.audit import contradictions, find_leaks
from acnegrade.cohorts.duplicates import find_duplicates
from acnegrade.cohorts.groups import connected_groups, find_links, group_by
from acnegrade.cohorts.intake import write_cohort
from acnegrade.cohorts.photos import Photo
from acnegrade.cohorts.withdrawn import refuse_subject
from acnegrade.errors import UserError
from acnegrade.evaluation.bootstrap import Resampling
from acnegrade.evaluation.guards import score_guards
from acnegrade.evaluation.statistics import write_statistics
from acnegrade.files import digest
from acnegrade.inference.fingerprints import Fingerprints, Thumbnails, compute_thumbnails
from acnegrade.inference.grade import GradedPhoto
from acnegrade.inference.grader import Grader
from acnegrade.inference.photo_sheet import Entry
from acnegrade.inference.site_table import SiteTable
from acnegrade.inference.sources import admit_photos
from acnegrade.jobs import StatisticsJob, TrialJob, Withdrawn, taken_from
from acnegrade.report.results import CohortResults
from acnegrade.scale import first_severe
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import read_labels, write_table

# MERGED validation.attempt: The bundles' answers on a site's photos, and which of those photos are a fair test.

# Why a graded photo is not scored. The first that applies is given.
TRAINED_ON = "a bundle was trained on it"
SAME_SUBJECT = "a bundle was trained on its subject"
NO_GRADE = {"unreadable": "it cannot be read", "retake": "it was refused as a poor photo"}


@dataclass(frozen=True)
class BundleEvaluation:
    site: SiteTable
    graders: Mapping[str, Grader]  # the first is the one that the report is about
    hashes: Mapping[str, str]  # by photo, of those that can be opened
    answers: Mapping[str, Mapping[str, GradedPhoto]]  # by bundle and photo

    @classmethod
    def make(
        cls, site: SiteTable, graders: Mapping[str, Grader], withdrawn: Withdrawn | None
    ) -> "BundleEvaluation":
        for where, subject in site.subjects.items():
            refuse_subject(withdrawn, subject, None, where)
        rows = site.checked.listings
        entries = [
            Entry(file, rows[photo].where, rows[photo].subject or "", "", "", "")
            for photo, file in site.files.items()
        ]
        cache = next(iter(graders.values())).runtime.cache
        found = admit_photos(list(site.files.values()), entries, withdrawn, cache)
        hashes = {photo: found[file] for photo, file in site.files.items() if file in found}
        attempt = cls(site, graders, hashes, {n: _assess(site, a) for n, a in graders.items()})
        if attempt.leaked and not attempt.scored:
            raise UserError(
                f"{site.job.table}: a bundle learnt from every photo that can be scored, or from "
                "another photo of its subject. Evaluate it on other patients."
            )
        return attempt

    def trained_on(self, name: str) -> list[str]:
        seen = self.fingerprints(name)
        copies = seen.copies_among(self._thumbnails) if seen.perceptual else set()
        return self._photos_in(seen.learnt_from(self.hashes.values()) | copies)

    def adapted_to(self, name: str) -> list[str]:
        return self._photos_in(self.fingerprints(name).adapted_to(self.hashes.values()))

    def fingerprints(self, name: str) -> Fingerprints:
        grader = self.graders[name]
        return Fingerprints.from_bundle(grader.bundle).of_folds(
            fold.number for fold in grader.folds
        )

    @cached_property
    def leaked(self) -> dict[str, str]:
        """The photos that would flatter one of the bundles, each with the reason."""
        rows, seen = (
            self.site.checked.listings,
            {p for n in self.graders for p in self.trained_on(n)},
        )
        subjects = {rows[photo].subject for photo in seen} - {None}
        return {
            photo: TRAINED_ON if photo in seen else SAME_SUBJECT
            for photo in self.site.files
            if photo in seen or rows[photo].subject in subjects
        }

    @cached_property
    def left_out(self) -> dict[str, str]:
        """All bundles are scored on the same photos."""
        ungraded = {
            photo: NO_GRADE[answer.grade.status]
            for answers in self.answers.values()
            for photo, answer in answers.items()
            if answer.grade.grade is None
        }
        return ungraded | self.leaked

    @cached_property
    def scored(self) -> list[str]:
        return [photo for photo in self.site.files if photo not in self.left_out]

    @cached_property
    def offered(self) -> list[str]:
        """The scored photos, and those that would be if they had got a grade."""
        unfair = (TRAINED_ON, SAME_SUBJECT)
        return [photo for photo in self.site.files if self.left_out.get(photo) not in unfair]

    @cached_property
    def _thumbnails(self) -> Thumbnails:
        name, grader = next(iter(self.graders.items()))
        readable = [
            Photo(photo, str(self.site.files[photo]), sha256, 0, 0)
            for photo, sha256 in self.hashes.items()
            if not self.answers[name][photo].guarded.problem
        ]
        return compute_thumbnails(readable, grader.runtime, grader.runtime.cache)

    def _photos_in(self, hashes: set[str]) -> list[str]:
        return [photo for photo, sha256 in self.hashes.items() if sha256 in hashes]


def _assess(site: SiteTable, grader: Grader) -> dict[str, GradedPhoto]:
    assessed = dict(zip(site.files, grader.grade_photos(list(site.files.values())), strict=True))
    return (
        assessed | dict(_with_their_visits(assessed, site, grader))
        if site.checked.by_visit
        else assessed
    )


def _with_their_visits(
    assessed: Mapping[str, GradedPhoto], site: SiteTable, grader: Grader
) -> Iterator[tuple[str, GradedPhoto]]:
    """Where a grade is that of a visit, so is the answer that is held against it."""
    graded, rows = [p for p in assessed if assessed[p].guarded.predictions], site.checked.listings
    for photos in group_by(graded, lambda photo: (rows[photo].subject or photo, rows[photo].visit)):
        verdicts = grader.join_views([assessed[photo].guarded for photo in photos])
        for photo, verdict in zip(photos, verdicts, strict=True):
            path, _, alone = assessed[photo]
            yield photo, GradedPhoto(path, verdict, grader.to_grade(verdict, alone.image))


# MERGED validation.outcomes: How often each bundle refused or deferred, and what is known of its training.

STATUSES = ("graded", "deferred", "retake", "unreadable")


def outcomes(
    attempt: BundleEvaluation, name: str, persons: Mapping[str, str], resampling: Resampling
) -> Record:
    """Photo by photo, of all that are a fair test. One with no grade counts as wrong."""
    grader, rows = attempt.graders[name], attempt.site.checked.listings
    answers = [attempt.answers[name][photo] for photo in attempt.offered]
    status = np.array([answer.grade.status for answer in answers])
    truth = np.array([rows[photo].grade for photo in attempt.offered])
    severe = truth >= first_severe(len(grader.scale.grades))
    right = np.array([answer.guarded.grade == t for answer, t in zip(answers, truth, strict=True)])
    subjects, seen = [persons[photo] for photo in attempt.offered], attempt.fingerprints(name)
    # Why a file is unreadable can quote it. That is for predictions.csv, and this is for sharing.
    reasons = Counter(
        (grade.status, "it cannot be read" if grade.status == "unreadable" else grade.reason)
        for grade in (answer.grade for answer in answers)
        if grade.reason
    )
    detector = grader.bundle.blueprint.detector
    return {
        "checksum": digest(grader.bundle.manifest),
        "made_by": grader.bundle.manifest["made_by"],
        "folds": [fold.number for fold in grader.folds],
        "synthetic": grader.bundle.blueprint.synthetic,
        "untaught": grader.bundle.manifest.get("untaught", []),
        "foreign_detector": bool(detector and not detector.train),
        "knows_its_photos": seen.trained is not None,
        "knows_copies": bool(seen.perceptual),
        "trained_on": [rows[photo].name for photo in attempt.trained_on(name)],
        "adapted_to": [rows[photo].name for photo in attempt.adapted_to(name)],
        "photos": len(answers),
        "statuses": {name: int((status == name).sum()) for name in STATUSES},
        "reasons": [
            {"status": outcome, "reason": reason, "photos": photos}
            for (outcome, reason), photos in reasons.most_common()
        ],
        "severe_without_grade": int((severe & np.isin(status, STATUSES[2:])).sum()),
        "refused": resampling.share(np.isin(status, STATUSES[2:]), True, subjects),
        "deferred": resampling.share(status == "deferred", True, subjects),
        "accuracy_of_all": resampling.share(right, True, subjects),
        "accuracy_not_deferred": resampling.share(right, status == "graded", subjects),
        "accuracy_deferred": resampling.share(right, status == "deferred", subjects),
    }


# MERGED validation.stages: A study's own stages, from the labels to the statistics, run on the bundles' answers.


def run_stages(
    attempt: BundleEvaluation,
    resampling: Resampling,
    results: CohortResults,
    subgroups: tuple[str, ...] | None,
) -> None:
    """Write the files that the `results` will read."""
    site, path = attempt.site, results.path
    labels, boxes, duplicates = path("labels"), path("rater_boxes"), path("duplicates")
    write_cohort(site.job, site.checked, labels, boxes, path("intake"), path("disagreements"))
    _audit(attempt, results)
    # A study scores the model's own output. Here the bundle's final answer is what is on trial.
    rows, answers = list(_rows(attempt)), path("transfer", target=results.name)
    write_table(path("trial"), "predictions", rows)
    write_table(answers, "predictions", ({**row, "probabilities": row["guarded"]} for row in rows))
    job = _statistics_job(attempt, resampling).model_copy(update={"subgroups": subgroups})
    write_statistics(job, labels, boxes, [answers], path("statistics"), duplicates=duplicates)
    trial = taken_from(
        job, TrialJob, encoders=results.folder, grades=len(job.scale.grades), stress=None
    )
    score_guards(trial, path("trial"), labels, path("guard_scores"), duplicates)


def _statistics_job(attempt: BundleEvaluation, resampling: Resampling) -> StatisticsJob:
    site = attempt.site
    inputs = {
        name: grader.bundle.blueprint.method.inputs() for name, grader in attempt.graders.items()
    }
    pairs = tuple(combinations(inputs, 2))
    return StatisticsJob(
        cohort=site.job.cohort,
        models=tuple(inputs),
        scale=site.job.scale,
        synthetic=False,
        privileged=(),
        comparisons=pairs,
        primary=pairs[0] if pairs else None,
        resamples=resampling.resamples,
        seed=resampling.seed,
        max_lesions={
            name: needed.patches.most for name, needed in inputs.items() if needed.patches
        },
        unit="auto",
    )


def _audit(attempt: BundleEvaluation, results: CohortResults) -> None:
    """For identical files only: the search for altered copies needs an encoder of its own."""
    name, labels = results.name, read_labels(results.path("labels"))
    photos = [Photo(photo, "", sha256, 0, 0) for photo, sha256 in attempt.hashes.items()]
    pairs = find_duplicates({name: photos}, {}, 0, results.folder, threads=1)
    write_table(results.path("duplicates"), "duplicates", pairs)
    audit = {
        **find_leaks(name, labels, [], pairs),
        "leaked": [],
        "other_cohorts": [],
        "near_duplicates": False,
        "groups": len(connected_groups(labels, find_links(name, labels, pairs))),
        "contradictions": contradictions(labels, results.scale),
        "shortcut": None,
    }
    write_record(results.path("audit"), "audit", audit)


def _rows(attempt: BundleEvaluation) -> Iterator[Record]:
    """For the predictions table. A bundle's folds count as one."""
    for name, grader in attempt.graders.items():
        for photo in attempt.scored:
            _, verdict, grade = attempt.answers[name][photo]
            raw = np.mean([prediction.probabilities for prediction in verdict.predictions], axis=0)
            if grader.scale != grader.bundle.blueprint.scale:
                raw = verdict.probabilities
            values = {"probabilities": raw, "count": verdict.count, "gate": verdict.gate}
            mean = replace(verdict.predictions[0], photo=photo, flags=verdict.flags, **values)
            yield {
                **mean.row(grader.bundle.blueprint.synthetic, privileged=False),
                "model": name,
                "fold": 0,
                "split": "test",
                "stress": "none",
                "grade": verdict.grade,
                "guarded": verdict.probabilities.tolist(),
                "plausible": verdict.plausible,
                "route": grade.route,
            }
