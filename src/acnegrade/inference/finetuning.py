"""Fitting a bundle to a site's labelled photos.

It may stay as it is, get new thresholds, or have its heads trained further. These candidates are
cross-validated, and a more complex one must win clearly. Recalibration is this with the first two.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from acnegrade.cohorts.folds import assign_inner_folds
from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.photos import Photo
from acnegrade.dtypes import Floats, Integers
from acnegrade.errors import UserError
from acnegrade.evaluation.intervals import by_subject
from acnegrade.files import seed_from
from acnegrade.inference import adapting
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.calibration import Conformal, SiteCalibration
from acnegrade.inference.fingerprints import Thumbnails, compute_thumbnails
from acnegrade.inference.grader import Grader
from acnegrade.inference.guards import ANSWER, FoldGuards, GuardedPrediction, usual_framings
from acnegrade.inference.monitor import Signals
from acnegrade.inference.packing import copy_bundle
from acnegrade.inference.recalibration import (
    Cases,
    accuracy_and_kappa,
    calibrate_site,
    require_rising,
    site_notices,
)
from acnegrade.inference.retraining import INNER_FOLDS, Retrained, retrain, why_untrainable
from acnegrade.inference.site_labels import SiteLabels, SitePhoto
from acnegrade.inference.sources import admit_photos
from acnegrade.jobs import Withdrawn
from acnegrade.store.records import Record

FEWEST_SUBJECTS = 10
FEWEST_SEVERE = 10  # photos, for the site's own to say which are referred
CLEARLY = 1.0  # standard errors
CLEARLY_IN_GRADES = 2.0  # training seldom gains on grades, so a small lead is mostly chance

Answered = Mapping[SitePhoto, GuardedPrediction]


class Candidate(NamedTuple):
    """Its answers for photos that it did not learn from."""

    probabilities: Floats  # for each photo or visit that has a grade
    counts: Floats  # for each photo that has a count


class Truth(NamedTuple):
    grades: Integers
    graded: Sequence[str]  # the subject of each
    counts: Floats
    counted: Sequence[str]


def finetune(
    grader: Grader, site: SiteLabels, out: Path, withdrawn: Withdrawn | None, train: bool = True
) -> tuple[SiteCalibration, list[str]]:
    """Write the new bundle, and return its calibration to the site, with notices."""
    bundle, notices = grader.bundle, list(site.notices)
    if train and (cause := why_untrainable(bundle)):
        notices.append(f"{bundle.folder}: its heads cannot be trained, as {cause}.")
        train = False
    files = [photo.path for photo in site.photos]
    hashes = admit_photos(files, [photo.listed for photo in site.photos], withdrawn, grader.cache)
    answers, thumbnails = _usable(grader, site, hashes, notices)
    groups, held_out_by = _groups(site, list(answers), hashes, train, notices)
    cases = Cases.from_photos(grader, site, answers, groups)
    require_rising(bundle, site, cases)
    counted = [photo for photo in answers if photo.count is not None]
    counts = np.array([photo.count for photo in counted], float)
    truth = Truth(cases.truth, cases.subjects, counts, [groups[photo] for photo in counted])

    def candidate(probabilities: Floats, given: Answered) -> Candidate:
        return Candidate(probabilities, np.array([given[p].count for p in counted], float))

    candidates = {"thresholds": candidate(cases.refit.held_out, answers)}
    if cases.own is not None:
        candidates = {"unchanged": candidate(cases.own, answers), **candidates}
    with TemporaryDirectory() as scratch:
        if train:
            inner_folds = _inner_folds(groups)
            retrained = retrain(grader, site, answers, hashes, inner_folds, Path(scratch))
            tuned = Cases.from_photos(
                retrained.grader, site, {p: retrained.answers[p] for p in answers}, groups
            )
            candidates["heads"] = candidate(tuned.best, retrained.answers)
        kept, guards = choose(candidates, truth), {}
        before, fingerprints = cases.own, bundle.fingerprints.adding("recalibrated", thumbnails)
        if kept == "heads":
            grader, cases = retrained.grader, tuned
            guards = _refit_guards(retrained, cases, groups)
            fingerprints = fingerprints.adding("finetuned", thumbnails)
        facts = {
            "kept": kept,
            "held_out_by": held_out_by,
            "candidates": {name: _scores(given, truth) for name, given in candidates.items()},
        }
        calibration = calibrate_site(grader.bundle, site.scale, cases, before, facts)
        if kept == "heads" and len(set(groups.values())) >= adapting.FEWEST_SUBJECTS:
            calibration = calibration.model_copy(update={"limits": {}})
        folds, seen = [f.number for f in grader.folds], fingerprints.with_thumbnails(thumbnails)
        flags = [answer.predictions[0].flags for answer in answers.values()]
        changes = {
            "site": calibration.model_dump(mode="json"),
            "framings": usual_framings(flags, bundle.framings),
        }
        copy_bundle(grader.bundle, out, folds, seen, guards, **changes)
    notices += site_notices(bundle.scale, calibration, truth.grades)
    try:
        Grader(Bundle.open(out), grader.runtime)
    except UserError as error:
        cause = str(error).replace(f"{out}{os.sep}", "")
        notices.append(f"Edit the routing for the new scale before you grade. {cause}")
    return calibration, notices


def choose(candidates: Mapping[str, Candidate], truth: Truth) -> str:
    """Name the candidate to keep. They come in order, the simplest first."""
    kept, *others = candidates
    for name in others:
        new, old = candidates[name], candidates[kept]
        scores = (accuracy_and_kappa(truth.grades, c.probabilities) for c in (new, old))
        gains = np.subtract(*scores)
        if name == "thresholds":
            wins = all(gains > 0)
        else:
            grading = _standard_errors(
                _grade_errors(old, truth) - _grade_errors(new, truth), truth.graded
            )
            counting = _standard_errors(
                _count_errors(old, truth) - _count_errors(new, truth), truth.counted
            )
            grades_better = grading > CLEARLY_IN_GRADES and gains[1] > 0
            wins = (grades_better or counting > CLEARLY) and min(grading, counting) > -CLEARLY
        kept = name if wins else kept
    return kept


def _grade_errors(candidate: Candidate, truth: Truth) -> Floats:
    """Return the ranked probability score, which is far less noisy than right and wrong."""
    true = np.eye(candidate.probabilities.shape[1])[truth.grades]
    return np.asarray(((candidate.probabilities - true).cumsum(axis=1) ** 2).sum(axis=1))


def _count_errors(candidate: Candidate, truth: Truth) -> Floats:
    """A model that gives no count is taken to say 0."""
    return np.asarray((np.sqrt(np.nan_to_num(candidate.counts)) - np.sqrt(truth.counts)) ** 2)


def _standard_errors(gains: Floats, subjects: Sequence[str]) -> float:
    """Tell by how many standard errors, over subjects, the mean gain lies above 0."""
    if len(set(subjects)) < INNER_FOLDS:
        return 0
    gains = by_subject(gains, subjects)
    return float(gains.sum() / (gains.std(ddof=1) * len(gains) ** 0.5 + 1e-9))


def _scores(candidate: Candidate, truth: Truth) -> Record:
    accuracy, kappa = accuracy_and_kappa(truth.grades, candidate.probabilities).tolist()
    errors = np.abs(candidate.counts - truth.counts)
    count_mae = float(errors.mean()) if np.isfinite(errors).any() else None
    return {"accuracy": accuracy, "kappa": kappa, "count_mae": count_mae}


def _usable(
    grader: Grader, site: SiteLabels, hashes: Mapping[Path, str], notices: list[str]
) -> tuple[Answered, Thumbnails]:
    """Grade the photos, and keep those that get a grade and whose subjects are new to the bundle.
    An earlier recalibration does not count."""
    answers, graded = {}, grader.grade_photos([photo.path for photo in site.photos])
    for photo, (_, guarded, grade) in zip(site.photos, graded, strict=True):
        if grade.grade:
            answers[photo] = guarded
        else:
            notices.append(f"{photo.where}: left out, as {grade.reason}.")
    files = [Photo("", str(photo.path), hashes[photo.path], 0, 0) for photo in answers]
    thumbnails = compute_thumbnails(files, grader.runtime, grader.cache or {})
    seen = grader.bundle.fingerprints.model_copy(update={"recalibrated": ""})
    seen = seen.for_folds(fold.number for fold in grader.folds)
    known = seen.learnt_from(thumbnails) | seen.copies_among(thumbnails)
    subjects = {photo.subject for photo in answers if hashes[photo.path] in known} - {""}
    new = {
        p: answers[p] for p in answers if hashes[p.path] not in known and p.subject not in subjects
    }
    if left_out := len(answers) - len(new):
        notice = f"Left out, as the bundle was trained on them or their subjects: {left_out}."
        remedy = " To use them, fine-tune the original bundle on all your photos."
        notices.append(notice + remedy * bool(seen.finetuned))
    return new, {hashes[photo.path]: thumbnails[hashes[photo.path]] for photo in new}


def _groups(
    site: SiteLabels,
    photos: Sequence[SitePhoto],
    hashes: Mapping[Path, str],
    train: bool,
    notices: Sequence[str],
) -> tuple[dict[SitePhoto, str], str]:
    """Say which photos are held out together, and what those are: a subject's or, where the
    subjects are too few to fill the inner folds, a visit's. Stop if there are too few of them."""
    subjects = {photo: photo.subject or hashes[photo.path] for photo in photos}
    visits = {photo: f"{subjects[photo]}\n{photo.visit}" for photo in photos}
    graded = [photo for photo in photos if photo.grade is not None]
    people, grades = len({subjects[p] for p in graded}), len({p.grade for p in graded})
    enough = len({(visits if train else subjects)[photo] for photo in graded}) >= FEWEST_SUBJECTS
    counts_teach = train and any(photo.count is not None for photo in photos)
    if not (enough and (grades > 1 or counts_teach)):
        repeated = " Of fewer people, so many visits will do, under `visit` or `date`." * train
        raise UserError(
            f"{site.source}: has usable photos of {people} subjects in {grades} grades. At least "
            f"{FEWEST_SUBJECTS} subjects in two grades are needed, and a few dozen are better."
            + repeated
            + "".join(f"\n  {notice}" for notice in notices[-10:])
        )
    return (subjects, "subject") if people >= INNER_FOLDS else (visits, "visit")


def _inner_folds(groups: Mapping[SitePhoto, str]) -> dict[SitePhoto, int]:
    """Spread each kind of label, and each grade, over the folds."""
    order = {
        groups[own[0]]: (own[0].boxes is None, max(p.grade or 0 for p in own))
        for own in group_by(groups, groups.__getitem__)
    }
    folds = assign_inner_folds(
        {name: name for name in order}, order, INNER_FOLDS, lambda g: (order[g[0]], seed_from(*g))
    )
    return {photo: folds[group] for photo, group in groups.items()}


def _refit_guards(
    retrained: Retrained, cases: Cases, groups: Mapping[SitePhoto, str]
) -> dict[int, FoldGuards]:
    """Refit whom it refers and what it takes for a shift, where the site has the photos for it."""
    [fold], bundle = retrained.grader.folds, retrained.grader.bundle
    guards, subjects = fold.guards, [groups[photo] for photo in retrained.answers]
    raw = np.array([case.model_probabilities for case in cases.guarded])
    if guards.conformal and raw.shape == cases.best.shape:
        conformal = Conformal.fit(raw, cases.truth, bundle.manifest["coverage"])
        if len(conformal.severe_chances) >= FEWEST_SEVERE:
            guards = replace(guards, photos=len(raw), conformal={ANSWER: conformal})
    if len(set(subjects)) >= adapting.FEWEST_SUBJECTS:
        signals = Signals.joined(list(retrained.signals))
        guards = adapting.with_new_monitor(guards, signals, subjects, bundle)
    return {fold.number: guards}
