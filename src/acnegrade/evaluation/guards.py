"""How a bundle's guards do: its sets, its calibration and its flags, at home and under stress."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from acnegrade.config.jobs import TrialJob
from acnegrade.evaluation.bootstrap import Resampling
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.scoring import compare, score
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import read_labels, read_table

ORDINARY = "none"
NOT_WARNINGS = {"synthetic", "privileged"}
BRANCHES = {"guarded": "guarded", "unguarded": "probabilities", "global": "anchor"}  # their columns


def score_guards(job: TrialJob, trial: Path, labels_table: Path, out: Path) -> None:
    """A photo that two folds test counts once, with the first."""
    labels, resampling = read_labels(labels_table), Resampling(job.resamples, job.seed)
    rows: dict[str, dict[str, dict[str, Record]]] = {}
    for row in read_table(trial, "predictions"):
        rows.setdefault(row["model"], {}).setdefault(row["stress"], {}).setdefault(
            row["photo"], row
        )
    models = {
        model: {
            name: _scores(list(its.values()), labels, resampling) for name, its in by_stress.items()
        }
        for model, by_stress in rows.items()
    }
    write_record(out, "guard_scores", {"models": models})


def _scores(rows: Sequence[Record], labels: Mapping[str, Record], resampling: Resampling) -> Record:
    truth = np.array([labels[row["photo"]]["grade"] for row in rows])
    subjects = [labels[row["photo"]]["subject"] or f"photo {row['photo']}" for row in rows]
    answers = {
        name: Answers(truth, np.array([row[column] for row in rows]), np.full(len(rows), np.nan))
        for name, column in BRANCHES.items()
        if rows[0][column] is not None
    }
    scores, guarded = score(answers, subjects, resampling), answers["guarded"]
    warnings = [set(row["flags"]) - NOT_WARNINGS for row in rows]
    shares = {
        "covered": np.array(
            [grade in row["plausible"] for grade, row in zip(truth, rows, strict=True)]
        ),
        "set_size": np.array([len(row["plausible"]) for row in rows]),
        "reassured": np.array([row["route"] == "skin_care" for row in rows]),
        "flagged": np.array([bool(its) for its in warnings]),
    }
    surest = guarded.right[np.argsort(-guarded.probabilities.max(axis=1), kind="stable")]
    answered = np.unique(np.linspace(1, len(rows), 51).round().astype(int))
    return {
        "photos": len(rows),
        "branches": {name: its.estimates(["accuracy", "ece"]) for name, its in scores.items()},
        "over_global": "global" in scores
        and compare(scores, [("guarded", "global")])[0]["differences"]["accuracy"],
        **{name: resampling.mean(values, subjects) for name, values in shares.items()},
        "by_grade": [
            {
                "photos": int((truth == grade).sum()),
                **{
                    n: resampling.mean(np.where(truth == grade, v, np.nan), subjects)
                    for n, v in shares.items()
                },
            }
            for grade in range(guarded.grades)
        ],
        "flags": {
            flag: sum(flag in its for its in warnings) for flag in sorted(set().union(*warnings))
        },
        "accuracy_by_share": np.column_stack(
            [answered / len(rows), surest.cumsum()[answered - 1] / answered]
        ).tolist(),
    }
