"""How often each bundle refused or deferred, and what is known of its training."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from acnegrade.evaluation.bootstrap import Resampling
from acnegrade.files import digest
from acnegrade.scale import first_severe
from acnegrade.store.records import Record
from acnegrade.validation.attempt import BundleEvaluation

STATUSES = ("graded", "deferred", "retake", "unreadable")


def outcomes(
    attempt: BundleEvaluation, name: str, persons: Mapping[str, str], resampling: Resampling
) -> Record:
    """Photo by photo, of all that are a fair test. One with no grade counts as wrong."""
    grader, rows = attempt.assessors[name], attempt.site.checked.listings
    answers = [attempt.answers[name][photo] for photo in attempt.offered]
    status = np.array([answer.grade.status for answer in answers])
    truth = np.array([rows[photo].grade for photo in attempt.offered])
    severe = truth >= first_severe(len(grader.scale.grades))
    right = np.array([answer.verdict.grade == t for answer, t in zip(answers, truth, strict=True)])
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
