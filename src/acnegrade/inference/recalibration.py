"""Local recalibration: a new last step from a site's own labelled photos, on its own scale."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acnegrade.cohorts.completion import views_always_agree
from acnegrade.cohorts.grades import GradeReader, require_scale
from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.labelled_table import RowFilter
from acnegrade.cohorts.photo_table import ListedPhoto, read_listed_photos
from acnegrade.cohorts.photos import Photo
from acnegrade.dtypes import Floats, Integers
from acnegrade.errors import Remarks, UserError, raise_all
from acnegrade.evaluation.criterion import held_out_rows
from acnegrade.evaluation.intervals import Resampling
from acnegrade.evaluation.metrics import Answers, compute_metrics, tally_answers
from acnegrade.evaluation.scoring import compare_pairs, score_answers, score_baseline
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.calibration import SiteCalibration, conformal_threshold, severity
from acnegrade.inference.fingerprints import Thumbnails, compute_thumbnails
from acnegrade.inference.grader import Grader
from acnegrade.inference.guards import GuardedPrediction, median_excess
from acnegrade.inference.packing import copy_bundle
from acnegrade.inference.sources import admit_photos, photo_files
from acnegrade.jobs import Withdrawn
from acnegrade.odds import ProportionalOdds, fit_ordinal
from acnegrade.scale import Scale
from acnegrade.schema import Columns, OwnNames
from acnegrade.store.records import Record
from acnegrade.text import encoding_hint

FEWEST_SUBJECTS = 10
PRIOR_PHOTOS = 20  # the bundle's own answers count as much as this many of the site's grades
RESAMPLING = Resampling(5000, 0)


class Refit(NamedTuple):
    step: ProportionalOdds
    held_out: Floats  # (photos, grades), each from a fit that did not see the photo's subject
    gains: bool  # over the bundle's own answers, in both accuracy and kappa


def recalibrate(
    grader: Grader,
    table: Path,
    folder: Path,
    columns: OwnNames,
    stated: Scale | None,
    first_grade: int | None,
    out: Path,
    withdrawn: Withdrawn | None = None,
) -> tuple[SiteCalibration, list[str]]:
    """Write the new bundle, and return its calibration to the site, with notices.

    Without a `stated` scale, the table must show that it is on the bundle's.
    """
    bundle, remarks, files = grader.bundle, Remarks(), photo_files([folder])
    entries = read_listed_photos(table, files, columns, "grade", RowFilter(withdrawn), remarks)
    scale, written = stated or bundle.scale, [entry.grade for entry in entries]
    if stated is None and first_grade is None:
        require_scale(scale, written, Columns.from_names(columns)["grade"], table)
    reader = GradeReader(scale, first_grade, written, table, remarks)
    labels = _labels(entries, set(files), reader, remarks)
    paths = [entry.path for entry in labels]
    hashes = admit_photos(paths, entries, withdrawn, grader.cache)
    graded = {}
    for entry, (_, prediction, grade) in zip(labels, grader.grade_photos(paths), strict=True):
        if grade.grade:
            graded[entry] = prediction
        else:
            remarks.add("notice", f"left out, as {grade.reason}.", at=entry.where)
    photos = {entry: Photo("", str(entry.path), hashes[entry.path], 0, 0) for entry in graded}
    thumbnails = compute_thumbnails(list(photos.values()), grader.runtime, grader.cache or {})
    if trained_on := _trained_on(grader, photos, thumbnails):
        graded = {entry: graded[entry] for entry in graded if entry not in trained_on}
        text = f"Left out, as the bundle was trained on them or their subjects: {len(trained_on)}."
        remarks.add("notice", text)
    guarded = _by_unit(graded, labels, len(Columns.from_names(columns).images) > 1, grader)
    subjects = [entry.subject or hashes[entry.path] for entry in guarded]
    truth = np.array([labels[entry] for entry in guarded])
    if len(set(subjects)) < FEWEST_SUBJECTS or len(set(truth)) < 2:
        raise UserError(
            f"{table}: has usable photos of {len(set(subjects))} subjects in {len(set(truth))} "
            f"grades. At least {FEWEST_SUBJECTS} subjects in two grades are needed, and a few "
            "dozen are better." + "".join(f"\n  {notice}" for notice in remarks.notices[-10:])
        )
    site = _fit_site(bundle, list(guarded.values()), truth, subjects, scale, table)
    used = {hashes[entry.path]: thumbnails[hashes[entry.path]] for entry in graded}
    seen = bundle.fingerprints.adding("recalibrated", used).with_thumbnails(used)
    folds = [fold.number for fold in grader.folds]
    copy_bundle(bundle, out, folds, seen, site=site.model_dump(mode="json"))
    remarks.add("notice", *_notices(bundle.scale, site, truth))
    try:
        Grader(Bundle.open(out), grader.runtime)
    except UserError as error:
        cause = str(error).replace(f"{out}{os.sep}", "")
        remarks.add("notice", f"Edit the routing for the new scale before you grade. {cause}")
    return site, list(remarks.notices)


def _labels(
    entries: list[ListedPhoto], files: set[Path], grades: GradeReader, remarks: Remarks
) -> dict[ListedPhoto, int]:
    labels = {}
    for entry in entries:
        try:
            grade = grades.read(entry.grade)
        except ValueError as error:
            remarks.add("problem", f"{error} For another scale, give --scale.", at=entry.where)
            continue
        if entry.path not in files:
            hint = encoding_hint(str(entry.path))
            remarks.add("problem", f"there is no photo {entry.path}.{hint}", at=entry.where)
        elif grade is None:
            remarks.add("notice", "left out, as it has no grade.", at=entry.where)
        else:
            labels[entry] = grade
    raise_all(remarks.problems)
    return labels


def _trained_on(
    grader: Grader, photos: Mapping[ListedPhoto, Photo], thumbnails: Thumbnails
) -> set[ListedPhoto]:
    """Find the training photos and subjects. An earlier recalibration does not count."""
    seen = grader.bundle.fingerprints.model_copy(update={"recalibrated": ""})
    seen = seen.for_folds(fold.number for fold in grader.folds)
    known = seen.learnt_from(thumbnails) | seen.copies_among(thumbnails)
    subjects = {entry.subject for entry, photo in photos.items() if photo.sha256 in known} - {""}
    return {e for e, photo in photos.items() if photo.sha256 in known or e.subject in subjects}


def _by_unit(
    photos: dict[ListedPhoto, GuardedPrediction],
    labels: Mapping[ListedPhoto, int],
    by_visit: bool,
    grader: Grader,
) -> dict[ListedPhoto, GuardedPrediction]:
    """Let a visit's first photo stand for it, where the grades are those of visits."""
    visits = group_by(photos, lambda entry: (entry.subject or entry.path, entry.visit))
    if not (by_visit or views_always_agree([labels[e] for e in views] for views in visits)):
        return photos
    return {views[0]: grader.join_views([photos[e] for e in views])[0] for views in visits}


def _fit_site(
    bundle: Bundle,
    guarded: Sequence[GuardedPrediction],
    truth: Integers,
    subjects: Sequence[str],
    scale: Scale,
    table: Path,
) -> SiteCalibration:
    """Fit a bundle's last step, its plausible sets and its monitor's limits to a site's grades."""
    size = len(scale.grades)
    severities = severity(np.array([case.model_probabilities for case in guarded]))
    if scale.grades != bundle.scale.grades and not fit_ordinal(severities, truth, size).weights[0]:
        raise UserError(
            f"{table}: its grades do not rise with the model's. Is the scale in rising order: "
            f"{', '.join(scale.grades)}?"
        )
    answers = {}
    if len(bundle.scale.grades) == size:
        answers["before"] = np.array([case.probabilities for case in guarded])
    refit = refit_last_step(severities, truth, subjects, answers.get("before", size))
    answers["after"] = refit.held_out if refit.gains else answers["before"]
    step = {}
    if refit.gains:
        step = {
            "weights": refit.step.weights.tolist(),
            "thresholds": refit.step.thresholds.tolist(),
            "ceiling": None if size - 1 in truth else float(severities.max()),
        }
    elif bundle.site:
        step = bundle.site.model_dump(include={"weights", "thresholds", "ceiling"})
    excess = [median_excess(case.predictions) for case in guarded]
    # A monitor that closes a gate has a part in the grades that are to be kept.
    limits = {} if bundle.falls_back and not refit.gains else _widened_limits(bundle, excess)
    shifted = sum(any(value > 1 for value in signals.values()) for signals in excess)
    return SiteCalibration(
        scale=scale,
        threshold=conformal_threshold(answers["after"], truth, bundle.manifest["coverage"]),
        limits=limits,
        scores={
            **_score_site(answers, truth, subjects),
            "grades": scale.grades,
            "shifted": shifted,
            "refitted": refit.gains,
        },
        **step,
    )


def refit_last_step(
    severity: Floats, truth: Integers, subjects: Sequence[str], own: Floats | int
) -> Refit:
    """Refit the step from a model's severity to a site's grades, without making it worse.

    A few dozen photos, mostly of one grade, would teach it to give that grade to all. So the fit is
    drawn towards `own`, the bundle's probabilities, and must beat them on held-out subjects. Where
    the site's scale has another length there are none, and `own` is its number of grades.
    """
    size = own if isinstance(own, int) else own.shape[1]

    def fit(rows: Integers) -> ProportionalOdds:
        if isinstance(own, int):
            return fit_ordinal(severity[rows], truth[rows], size)
        # Each photo counts again for every grade, as far as the bundle believes in that grade.
        again, grades = np.repeat(rows, size), np.tile(np.arange(size), len(rows))
        worth = np.append(np.ones(len(rows)), own[again, grades] * PRIOR_PHOTOS / len(rows))
        features = severity[np.append(rows, again)]
        return fit_ordinal(features, np.append(truth[rows], grades), size, worth)

    held_out = np.empty((len(truth), size))
    for held in held_out_rows(truth, subjects):
        held_out[held] = fit(np.flatnonzero(~held)).probabilities(severity[held])
    gains = isinstance(own, int) or all(
        _accuracy_and_kappa(truth, held_out) > _accuracy_and_kappa(truth, own)
    )
    return Refit(fit(np.arange(len(truth))), held_out, gains)


def _accuracy_and_kappa(truth: Integers, probabilities: Floats) -> Floats:
    answers = Answers.from_grades(truth, probabilities.argmax(axis=1), probabilities.shape[1])
    found = compute_metrics(tally_answers(answers).sum(axis=0), answers.grades)
    return np.array([found["accuracy"], found["kappa"]])


def _widened_limits(bundle: Bundle, excess: Sequence[dict[str, float]]) -> dict[str, float]:
    """Widen the monitor's limits to take in the site's photos, which are its new ordinary."""
    usual = 1 - bundle.manifest["flagged_share"] / max(1, len(excess[0]))
    by_signal = {name: [signals[name] for signals in excess] for name in excess[0]}
    return {
        name: max(1.0, float(np.quantile(values, usual, method="higher")))
        for name, values in by_signal.items()
    }


def _score_site(answers: dict[str, Floats], truth: Integers, subjects: Sequence[str]) -> Record:
    unknown = np.full(len(truth), np.nan)
    given = {name: Answers(truth, given, unknown) for name, given in answers.items()}
    scores = score_answers(given, subjects, RESAMPLING)
    return {
        "rows": len(truth),
        "subjects": len(set(subjects)),
        "models": {name: scored.estimates() for name, scored in scores.items()},
        "baseline": score_baseline(scores),
        "comparisons": compare_pairs(scores, [("after", "before")] * ("before" in scores)),
        "confusion": scores["after"].by_grade()["confusion"],
    }


def _notices(old: Scale, site: SiteCalibration, truth: Integers) -> Iterator[str]:
    names = site.scale.grades
    if len(old.grades) != len(names):
        yield "The scales differ in length, so there is no `before`."
        absent = (name for grade, name in enumerate(names) if grade not in truth)
        yield from (f"No photo is {n}, so the new bundle will hardly give it." for n in absent)
    elif old.grades != names:
        yield "`before` takes the two scales' grades to match in order."
    if not site.scores["refitted"]:
        yield (
            "Refitted thresholds did not raise both accuracy and kappa in cross-validation, so "
            "the new bundle keeps the old ones, and gives the same grades."
        )
    elif site.ceiling is not None:
        yield f"With no photo that is {names[-1]}, it defers what looks worse than these photos."
