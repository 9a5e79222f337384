"""A study's own stages, from the labels to the statistics, run on the bundles' answers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from acnegrade.audit.duplicates import find_duplicates
from acnegrade.audit.leaks import contradictions, find_leaks
from acnegrade.cohorts.groups import connected_groups, find_links
from acnegrade.cohorts.intake import write_cohort
from acnegrade.cohorts.photos import Photo
from acnegrade.config.jobs import StatisticsJob, TrialJob, taken_from
from acnegrade.evaluation.bootstrap import Resampling
from acnegrade.evaluation.guards import score_guards
from acnegrade.evaluation.statistics import write_statistics
from acnegrade.report.results import CohortResults
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import read_labels, write_table
from acnegrade.validation.attempt import BundleEvaluation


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
        name: assessor.bundle.blueprint.method.inputs()
        for name, assessor in attempt.assessors.items()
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
    for name, grader in attempt.assessors.items():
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
