"""The rater study: raters against each other, the models beside them, and their boxes' worth."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from acnegrade.evaluation.agreement import icc, limits_of_agreement
from acnegrade.evaluation.bootstrap import Resampling
from acnegrade.evaluation.diagnostics import MOST_POINTS
from acnegrade.evaluation.metrics import Answers, Integers
from acnegrade.evaluation.scoring import COMPARED, compare, score
from acnegrade.evaluation.units import Units
from acnegrade.store.records import Record

Rows = Mapping[str, Sequence[Record]]  # by model
RaterBoxes = Mapping[str, Mapping[str, Sequence[Record]]]  # by rater and photo


def study_raters(tested: Units, rows: Rows, boxes: RaterBoxes) -> Record:
    """Raters are compared on every photo that they share, and with models on the tested ones."""
    job, labels = tested.job, tested.labels
    graded: dict[str, dict[str, int]] = {}
    for photo, row in labels.items():
        for rater, grade in row["rater_grades"] or ():
            graded.setdefault(rater, {})[photo] = grade
    graded, everything = dict(sorted(graded.items())), Units.of(job, labels, labels)
    automatic = {
        name: rows[name] for name in job.models if name in rows and name not in job.privileged
    }
    # One rater's boxes have nothing to be compared with, unless they are new to the models.
    compared = boxes if len(boxes) > 1 or job.source else {}
    return {
        "grade_pairs": _pairs(everything, graded),
        "beside": [
            pair for name in graded for pair in _beside(tested, name, graded[name], automatic)
        ],
        "counts": _counts(everything, boxes) if len(boxes) > 1 else None,
        "oracles": _oracles(tested, rows, compared) if compared else None,
    }


def _pairs(units: Units, graded: Mapping[str, Mapping[str, int]]) -> list[Record]:
    pairs = []
    for first, second in combinations(graded, 2):
        shared = units.where(graded[first].__contains__).where(graded[second].__contains__)
        if len(shared):
            ours, theirs = (_grades(shared, graded[name]) for name in (first, second))
            answers = Answers.of_grades(ours, theirs, len(units.job.scale.grades))
            [scored] = score({"": answers}, shared.subjects, _resampling(units)).values()
            pairs.append(
                {
                    "first": first,
                    "second": second,
                    "units": len(shared),
                    **scored.estimates(COMPARED),
                }
            )
    return pairs


def _beside(tested: Units, rater: str, graded: Mapping[str, int], rows: Rows) -> list[Record]:
    """Each model and the rater against the reference, on the units that the rater graded."""
    units = tested.where(graded.__contains__)
    if not len(units):
        return []
    answers = {name: units.answers(its) for name, its in rows.items()}
    answers[""] = Answers.of_grades(
        units.truth, _grades(units, graded), len(units.job.scale.grades)
    )
    scores = score(answers, units.subjects, _resampling(units))
    return [
        {
            "rater": rater,
            "model": pair["first"],
            "units": len(units),
            "of_rater": scores[""].estimates(COMPARED),
            "of_model": scores[pair["first"]].estimates(COMPARED),
            "differences": pair["differences"],
        }
        for pair in compare(scores, [(name, "") for name in rows])
    ]


def _counts(everything: Units, boxes: RaterBoxes) -> Record | None:
    photos = [photo for photo in everything.photos if all(photo in its for its in boxes.values())]
    if not photos:
        return None
    units = Units(everything.job, everything.labels, [[photo] for photo in photos])
    counts = {rater: np.array([len(its[p]) for p in photos], float) for rater, its in boxes.items()}
    resampling, subjects = _resampling(units), units.subjects
    shown = slice(None, None, -(-len(photos) // MOST_POINTS))
    by_rule = {
        rater: dict(zip(photos, grades, strict=True))
        for rater, its in counts.items()
        if (grades := units.job.grades_of_counts(its))
    }
    return {
        "photos": len(photos),
        "means": {rater: resampling.mean(its, subjects) for rater, its in counts.items()},
        "medians": {rater: float(np.median(its)) for rater, its in counts.items()},
        "icc": icc(np.column_stack(list(counts.values())), subjects, resampling),
        "pairs": [
            {
                "first": first,
                "second": second,
                "icc": icc(np.column_stack([ours, theirs]), subjects, resampling),
                "bias": resampling.mean(ours - theirs, subjects),
                "limits": limits_of_agreement(ours, theirs),
                "points": np.column_stack([ours, theirs])[shown].tolist(),
            }
            for (first, ours), (second, theirs) in combinations(counts.items(), 2)
        ],
        "rule_pairs": _pairs(units, by_rule),
    }


def _oracles(tested: Units, rows: Rows, boxes: RaterBoxes) -> Record | None:
    """Every model, and the bare count rule on each rater's boxes, on the units that all boxed."""
    job, units = tested.job, tested.where(lambda photo: all(photo in its for its in boxes.values()))
    if not len(units):
        return None
    answers = {name: units.answers(its) for name, its in rows.items()}
    for rater, its in boxes.items():
        counts = np.array([len(its[photo]) for photo in units.photos], float)
        if grades := job.grades_of_counts(counts):
            answers[f"count rule [{rater}]"] = units.combined(
                np.eye(len(job.scale.grades))[grades], counts
            )
    scores = score(answers, units.subjects, _resampling(units))
    privileged = [name for name in scores if name in job.privileged or name not in job.models]
    return {
        "units": len(units),
        "privileged": privileged,
        "models": {name: its.estimates(COMPARED) for name, its in scores.items()},
        "pairs": _pairs(
            units,
            {
                name: {
                    photo: int(grade)
                    for photos, grade in zip(units.members, answers[name].predicted, strict=True)
                    for photo in photos
                }
                for name in privileged
                if name in rows
            },
        ),
    }


def _grades(units: Units, graded: Mapping[str, int]) -> Integers:
    return units.highest([graded[photo] for photo in units.photos])


def _resampling(units: Units) -> Resampling:
    return Resampling(units.job.resamples, units.job.seed)
