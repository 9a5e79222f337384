"""Bundles that were made elsewhere, on those of a site's graded photos that are a fair test."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acnegrade.cohorts.audit import find_grade_mismatches, find_leaks
from acnegrade.cohorts.duplicates import find_duplicates
from acnegrade.cohorts.groups import connected_groups, find_links, group_by, person_by_photo
from acnegrade.cohorts.intake import label_rows
from acnegrade.cohorts.photo_table import ListedPhoto
from acnegrade.cohorts.photos import Photo
from acnegrade.errors import UserError, some
from acnegrade.evaluation.guards import score_guards
from acnegrade.evaluation.intervals import Resampling, estimate_share
from acnegrade.evaluation.statistics import compute_statistics
from acnegrade.evaluation.units import Units
from acnegrade.files import digest
from acnegrade.inference.bundle_scores import prediction_frame, prediction_row
from acnegrade.inference.fingerprints import Fingerprints, compute_thumbnails
from acnegrade.inference.grade import GradedPhoto
from acnegrade.inference.grader import Grader
from acnegrade.inference.guards import GuardedPrediction
from acnegrade.inference.site_table import SiteTable
from acnegrade.inference.sources import admit_photos
from acnegrade.jobs import StatisticsJob, Withdrawn
from acnegrade.scale import first_severe
from acnegrade.settings import shipped_settings
from acnegrade.store.records import Record
from acnegrade.store.tables import Label, as_stored

# Why a graded photo is not scored. The first that applies is given.
TRAINED_ON = "a bundle was trained on it"
SAME_SUBJECT = "a bundle was trained on its subject"
UNGRADED = {"unreadable": "it cannot be read", "retake": "it was refused as a poor photo"}
STATUSES = ("graded", "deferred", "retake", "unreadable")


class BundleAnswers(NamedTuple):
    grader: Grader
    answers: dict[str, GradedPhoto]  # by photo
    fingerprints: Fingerprints  # of the folds that answer
    trained_on: list[str]  # these are among the site's photos
    adapted_to: list[str]


class SiteScores(NamedTuple):
    """The records are as a study's stages would store them."""

    bundles: dict[str, BundleAnswers]
    left_out: dict[str, str]  # the graded photos that are not scored, each with the reason
    labels: dict[str, Label]  # also of the photos with no grade
    persons: dict[str, str]
    audit: Record
    statistics: Record
    guards: dict[str, Record]  # by bundle, as are the outcomes
    outcomes: dict[str, Record]


def score_site(
    site: SiteTable,
    graders: Mapping[str, Grader],
    withdrawn: Withdrawn | None,
    subgroups: tuple[str, ...] | None,
) -> SiteScores:
    """Grade the photos, and compute what a study computes, from the audit to the guards' scores."""
    hashes = _admit(site, withdrawn, next(iter(graders.values())).runtime.cache)
    bundles = {name: _ask_bundle(site, grader, hashes) for name, grader in graders.items()}
    left_out = _find_left_out(site, bundles)
    cohort, stored = site.job.cohort, as_stored("labels", label_rows(site.checked)).to_pylist()
    labels = {label["photo"]: label for label in stored}
    graded = {photo: label for photo, label in labels.items() if photo in site.files}
    # Identical files only: the search for altered copies needs an encoder of its own.
    photos = [Photo(photo, "", sha256, 0, 0) for photo, sha256 in hashes.items()]
    pairs = find_duplicates({cohort: photos}, {}, 0, Path(), threads=1)
    audit = {
        **find_leaks(cohort, graded, [], pairs),
        "other_cohorts": [],
        "near_duplicates": False,
        "groups": len(connected_groups(graded, find_links(cohort, graded, pairs))),
        "contradictions": find_grade_mismatches(graded, site.job.scale),
        "shortcut": None,
    }
    job = _statistics_job(site, bundles, subgroups)
    units = Units.from_labels(job, graded, pairs)
    rows = prediction_frame(
        _row(bundle.grader, answer.guarded) | {"model": name, "photo": photo}
        for name, bundle in bundles.items()
        for photo, answer in bundle.answers.items()
        if photo not in left_out
    )
    fair = [photo for photo in site.files if left_out.get(photo) not in (TRAINED_ON, SAME_SUBJECT)]
    # A study scores the model's own output. Here it is the bundle's final answer that counts.
    final = rows.with_columns(probabilities="guarded")
    return SiteScores(
        bundles,
        left_out,
        labels,
        person_by_photo(cohort, labels, pairs),
        audit,
        compute_statistics(units, final, {}),
        score_guards(rows, graded, units.persons, Resampling(job.resamples, job.seed)),
        {name: _outcomes(site, bundle, fair, units.persons) for name, bundle in bundles.items()},
    )


def _admit(site: SiteTable, withdrawn: Withdrawn | None, cache: Path) -> dict[str, str]:
    """Stop at a withdrawn subject's photo, and return the hash of each that can be opened."""
    rows = site.checked.listings
    entries = [
        ListedPhoto(file, rows[photo].where, rows[photo].subject or "", "", "", "")
        for photo, file in site.files.items()
    ]
    found = admit_photos(list(site.files.values()), entries, withdrawn, cache)
    return {photo: found[file] for photo, file in site.files.items() if file in found}


def _ask_bundle(site: SiteTable, grader: Grader, hashes: Mapping[str, str]) -> BundleAnswers:
    """Grade the photos, and find those that the bundle knows. `hashes` are by photo."""
    answers, runtime = _grade(site, grader), grader.runtime
    seen = grader.bundle.fingerprints.for_folds(f.number for f in grader.folds)
    learnt, adapted = seen.learnt_from(hashes.values()), seen.adapted_to(hashes.values())
    if seen.perceptual:
        readable = [
            Photo(photo, str(site.files[photo]), sha256, 0, 0)
            for photo, sha256 in hashes.items()
            if not answers[photo].guarded.problem
        ]
        learnt |= seen.copies_among(compute_thumbnails(readable, runtime, runtime.cache))
    trained_on = [photo for photo, sha256 in hashes.items() if sha256 in learnt]
    adapted_to = [photo for photo, sha256 in hashes.items() if sha256 in adapted]
    return BundleAnswers(grader, answers, seen, trained_on, adapted_to)


def _find_left_out(site: SiteTable, bundles: Mapping[str, BundleAnswers]) -> dict[str, str]:
    """Give each photo that cannot be scored its reason. All bundles are scored on the others."""
    rows = site.checked.listings
    seen = {photo for bundle in bundles.values() for photo in bundle.trained_on}
    subjects = {rows[photo].subject for photo in seen} - {None}
    leaked = {
        photo: TRAINED_ON if photo in seen else SAME_SUBJECT
        for photo in site.files
        if photo in seen or rows[photo].subject in subjects
    }
    ungraded = [
        (photo, answer.grade)
        for bundle in bundles.values()
        for photo, answer in bundle.answers.items()
        if answer.grade.grade is None
    ]
    left_out = {photo: UNGRADED[grade.status] for photo, grade in ungraded} | leaked
    if len(left_out) < len(site.files):
        return left_out
    if leaked:
        raise UserError(
            f"{site.job.table}: a bundle learnt from every photo that can be scored, or from "
            "another photo of its subject. Evaluate it on other patients."
        )
    reasons = [f"{photo} ({grade.reason})" for photo, grade in ungraded]
    raise UserError(f"{site.job.table}: none of its photos got a grade: {some(reasons)}.")


def _grade(site: SiteTable, grader: Grader) -> dict[str, GradedPhoto]:
    """Grade each photo. Where the true grade is that of a visit, so is the answer."""
    answers = dict(zip(site.files, grader.grade_photos(list(site.files.values())), strict=True))
    if not site.checked.by_visit:
        return answers
    graded, rows = [p for p in answers if answers[p].guarded.predictions], site.checked.listings
    for photos in group_by(graded, lambda photo: (rows[photo].subject or photo, rows[photo].visit)):
        views = grader.join_views([answers[photo].guarded for photo in photos])
        for photo, guarded in zip(photos, views, strict=True):
            path, _, alone = answers[photo]
            answers[photo] = GradedPhoto(path, guarded, grader.to_grade(guarded, alone.image))
    return answers


def _row(grader: Grader, guarded: GuardedPrediction) -> Record:
    """Make one row for all of a bundle's folds."""
    raw = np.mean([prediction.probabilities for prediction in guarded.predictions], axis=0)
    if grader.scale != grader.bundle.config.scale:
        raw = guarded.probabilities
    mean = replace(
        guarded.predictions[0], probabilities=raw, count=guarded.count, gate=guarded.gate
    )
    return prediction_row(grader, mean, guarded) | {"anchor": None}


def _statistics_job(
    site: SiteTable, bundles: Mapping[str, BundleAnswers], subgroups: tuple[str, ...] | None
) -> StatisticsJob:
    inputs = {name: b.grader.bundle.config.method.inputs() for name, b in bundles.items()}
    pairs, shipped = tuple(combinations(bundles, 2)), shipped_settings()["statistics"]
    return StatisticsJob(
        cohort=site.job.cohort,
        models=tuple(bundles),
        scale=site.job.scale,
        synthetic=False,
        privileged=(),
        comparisons=pairs,
        primary=pairs[0] if pairs else None,
        resamples=shipped["resamples"],
        seed=shipped["seed"],
        max_lesions={
            name: needed.patches.most for name, needed in inputs.items() if needed.patches
        },
        unit="visit" if site.checked.by_visit else "photo",
        subgroups=subgroups,
    )


def _outcomes(
    site: SiteTable, bundle: BundleAnswers, photos: Sequence[str], persons: Mapping[str, str]
) -> Record:
    """Say how often a bundle refused or deferred, and what is known of its training. A photo with
    no grade counts as wrong."""
    grader, seen, rows = bundle.grader, bundle.fingerprints, site.checked.listings
    answers, subjects = [bundle.answers[p] for p in photos], [persons[p] for p in photos]
    status = np.array([answer.grade.status for answer in answers])
    truth = np.array([rows[photo].grade for photo in photos])
    severe = truth >= first_severe(len(grader.scale.grades))
    right = np.array([answer.guarded.grade == t for answer, t in zip(answers, truth, strict=True)])
    # Why a file is unreadable can quote it. That is for predictions.csv, and this is for sharing.
    reasons = Counter(
        (grade.status, "it cannot be read" if grade.status == "unreadable" else grade.reason)
        for grade in (answer.grade for answer in answers)
        if grade.reason
    )
    detector = grader.bundle.config.detector
    return {
        "checksum": digest(grader.bundle.manifest),
        "made_by": grader.bundle.manifest["made_by"],
        "folds": [fold.number for fold in grader.folds],
        "synthetic": grader.bundle.config.synthetic,
        "untaught": grader.bundle.manifest.get("untaught", []),
        "foreign_detector": bool(detector and not detector.train),
        "knows_its_photos": seen.trained is not None,
        "knows_copies": bool(seen.perceptual),
        "trained_on": [rows[photo].name for photo in bundle.trained_on],
        "adapted_to": [rows[photo].name for photo in bundle.adapted_to],
        "photos": len(answers),
        "statuses": {name: int((status == name).sum()) for name in STATUSES},
        "reasons": [
            {"status": outcome, "reason": reason, "photos": photos}
            for (outcome, reason), photos in reasons.most_common()
        ],
        "severe_without_grade": int((severe & np.isin(status, STATUSES[2:])).sum()),
        "refused": estimate_share(np.isin(status, STATUSES[2:]), True, subjects),
        "deferred": estimate_share(status == "deferred", True, subjects),
        "accuracy_of_all": estimate_share(right, True, subjects),
        "accuracy_not_deferred": estimate_share(right, status == "graded", subjects),
        "accuracy_deferred": estimate_share(right, status == "deferred", subjects),
    }
