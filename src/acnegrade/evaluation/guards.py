"""How a bundle's guards do: its sets, its calibration and its flags, at home and under stress."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from acnegrade.cohorts.groups import identify_persons
from acnegrade.evaluation.bootstrap import Resampling
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.referral import referral_shares
from acnegrade.evaluation.scoring import compare, score
from acnegrade.jobs import TrialJob
from acnegrade.scale import first_severe
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import read_frame, read_labels

NOT_WARNINGS = ["synthetic", "privileged"]
# Each answer that is scored, with its column. `anchor` holds the global branch's output.
BRANCHES = {"guarded": "guarded", "unguarded": "probabilities", "global": "anchor"}


def score_guards(
    job: TrialJob,
    trial: Path,
    labels: Path,
    out: Path,
    duplicates: Path | None = None,
    without: Collection[str] = (),
) -> None:
    """A photo that two folds test counts once, with the first. Those in `without` do not count."""
    persons = identify_persons(job.cohort, read_labels(labels), duplicates)
    known = read_frame(labels, "labels", ["photo", "grade"]).select(
        "photo", truth="grade", subject=pl.col("photo").replace(persons)
    )
    rows = (
        read_frame(trial, "predictions")
        .filter(~pl.col("photo").is_in(list(without)))
        .unique(["model", "stress", "photo"], keep="first", maintain_order=True)
        .join(known, on="photo", maintain_order="left")
        .with_columns(warnings=pl.col("flags").list.set_difference(NOT_WARNINGS))
    )
    models: dict[str, Record] = {}
    for (model, stress), part in rows.group_by("model", "stress", maintain_order=True):
        models.setdefault(model, {})[stress] = _scores(part, Resampling(job.resamples, job.seed))
    write_record(out, "guard_scores", {"models": models})


def _scores(rows: pl.DataFrame, resampling: Resampling) -> Record:
    truth, subjects = rows["truth"].to_numpy(), rows["subject"].to_list()
    answers = {
        name: Answers(truth, np.array(rows[column].to_list()), np.full(len(rows), np.nan))
        for name, column in BRANCHES.items()
        if not rows[column].has_nulls()
    }
    scores, guarded = score(answers, subjects, resampling), answers["guarded"]
    shares = rows.select(
        covered=pl.col("plausible").list.contains(pl.col("truth")),
        reassured=pl.col("route").eq_missing("skin_care"),
        flagged=pl.col("warnings").list.len() > 0,
    )

    def mean_shares(among: ArrayLike) -> Record:
        sizes = np.where(among, rows["plausible"].list.len(), np.nan)
        found = {column.name: resampling.share(column, among, subjects) for column in shares}
        return {**found, "set_size": resampling.mean(sizes, subjects, bounds=(1, guarded.grades))}

    # Photos that are equally sure share their accuracy, or their order would shape the curve.
    _, ranks = np.unique(-guarded.probabilities.max(axis=1).round(6), return_inverse=True)
    surest = (np.bincount(ranks, guarded.right) / np.bincount(ranks))[np.sort(ranks)]
    answered = np.unique(np.linspace(1, len(rows), 51).round().astype(int))
    return {
        "photos": len(rows),
        "branches": {
            name: scored.estimates(["accuracy", "ece"]) for name, scored in scores.items()
        },
        "over_global": "global" in scores
        and compare(scores, [("guarded", "global")])[0]["differences"]["accuracy"],
        **mean_shares(among=True),
        "referral": referral_shares(
            truth >= first_severe(guarded.grades),
            ~shares["reassured"].to_numpy(),
            subjects,
            resampling,
        ),
        "by_grade": [
            {"photos": int((truth == grade).sum()), **mean_shares(among=truth == grade)}
            for grade in range(guarded.grades)
        ],
        "flags": dict(
            sorted(Counter(flag for flags in rows["warnings"] for flag in flags).items())
        ),
        "accuracy_by_share": np.column_stack(
            [answered / len(rows), surest.cumsum()[answered - 1] / answered]
        ).tolist(),
    }
