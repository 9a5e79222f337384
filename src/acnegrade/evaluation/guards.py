"""How a bundle's guards do: its sets, its calibration and its flags, at home and under stress. Also
how its count responds to grafts and to light."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from acnegrade.cohorts.groups import group_by
from acnegrade.dtypes import Integers
from acnegrade.evaluation.intervals import (
    Jackknife,
    Resampling,
    by_subject,
    estimate_mean,
    estimate_share,
)
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.referral import referral_shares
from acnegrade.evaluation.scoring import compare_pairs, score_answers
from acnegrade.scale import first_severe
from acnegrade.store.records import Record
from acnegrade.store.tables import Label

NOT_WARNINGS = ["synthetic", "privileged", "no_regions", "by_halves", "mirrored"]
# Each answer that is scored, with its column. `anchor` holds the global branch's output.
BRANCHES = {"guarded": "guarded", "unguarded": "probabilities", "global": "anchor"}


def score_guards(
    predictions: pl.DataFrame,
    labels: Mapping[str, Label],
    persons: Mapping[str, str],
    resampling: Resampling,
    leaked: Collection[str] = (),
) -> dict[str, Record]:
    """Score each model under each stress. A photo that two folds test counts with the first,
    and one that is `leaked` does not count."""
    rows = predictions.filter(~pl.col("photo").is_in(list(leaked)))
    rows = rows.unique(["model", "stress", "photo"], keep="first", maintain_order=True)
    models: dict[str, Record] = {}
    for (model, stress), part in rows.group_by("model", "stress", maintain_order=True):
        truth = np.array([labels[photo]["grade"] for photo in part["photo"]])
        subjects = [persons[photo] for photo in part["photo"]]
        models.setdefault(model, {})[stress] = _scores(part, truth, subjects, resampling)
    return models


def score_responsiveness(rows: Sequence[Record], persons: Mapping[str, str]) -> dict[str, Record]:
    """Score each model, from its counts of changed photos. Some photos have no room for a graft."""
    models = {}
    for own in group_by((row for row in rows if row["grafts"]), lambda row: row["model"]):
        table, subjects = pl.DataFrame(own), [persons[row["photo"]] for row in own]
        gains = {
            "own": table["grafted"] - table["plain"],
            "dark": table["dark_grafted"] - table["dark"],
        }
        tallies = {
            n: by_subject(np.c_[gain, table["grafts"]], subjects) for n, gain in gains.items()
        }
        models[own[0]["model"]] = {
            "photos": len(own),
            **{name: table[name].sum() for name in ("grafts", "drawn")},
            "is_score": table["is_score"].any(),
            "counted": {n: Jackknife.from_ratio(*sums.T).student() for n, sums in tallies.items()},
            "rose": {name: (gain > 0).sum() for name, gain in gains.items()},
            "means": {name: table[name].mean() for name in ("plain", "grafted", "dark", "relit")},
        }
    return models


def _scores(
    rows: pl.DataFrame, truth: Integers, subjects: Sequence[str], resampling: Resampling
) -> Record:
    rows = rows.with_columns(
        truth=truth, warnings=pl.col("flags").list.set_difference(NOT_WARNINGS)
    )
    answers = {
        name: Answers(truth, np.array(rows[column].to_list()), np.full(len(rows), np.nan))
        for name, column in BRANCHES.items()
        if not rows[column].has_nulls()
    }
    scores, guarded = score_answers(answers, subjects, resampling), answers["guarded"]
    shares = rows.select(
        covered=pl.col("plausible").list.contains(pl.col("truth")),
        reassured=pl.col("route").eq_missing("skin_care"),
        flagged=pl.col("warnings").list.len() > 0,
    )

    def mean_shares(among: ArrayLike) -> Record:
        sizes = np.where(among, rows["plausible"].list.len(), np.nan)
        found = {column.name: estimate_share(column, among, subjects) for column in shares}
        return {**found, "set_size": estimate_mean(sizes, subjects, bounds=(1, guarded.grades))}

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
        and compare_pairs(scores, [("guarded", "global")])[0]["differences"]["accuracy"],
        **mean_shares(among=True),
        "referral": referral_shares(
            truth >= first_severe(guarded.grades), ~shares["reassured"].to_numpy(), subjects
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
