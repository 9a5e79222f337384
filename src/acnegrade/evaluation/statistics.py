"""The statistics stage: one cohort's models, scored and compared."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acnegrade.config.jobs import StatisticsJob
from acnegrade.evaluation.bootstrap import Resampling
from acnegrade.evaluation.criterion import adapt_criterion
from acnegrade.evaluation.diagnostics import diagnose
from acnegrade.evaluation.metrics import mean_and_sd, metrics, reliability, tallies
from acnegrade.evaluation.raters import study_raters
from acnegrade.evaluation.scoring import Scored, compare, score
from acnegrade.evaluation.subgroups import score_subgroups
from acnegrade.evaluation.units import Units
from acnegrade.store.box_table import read_box_records
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import read_labels, read_leaked, read_table


class Tables(NamedTuple):
    labels: Path
    boxes: Path
    quality: Path
    splits: Path | None  # a cohort that models are transferred to has none
    predictions: Sequence[Path]


def write_statistics(job: StatisticsJob, tables: Tables, out: Path) -> None:
    labels, boxes = read_labels(tables.labels), read_box_records(tables.boxes)
    if not any(row["subject"] for row in labels.values()):
        job = job.model_copy(update={"unit": "photo"})
    rows = [row for path in tables.predictions for row in read_table(path, "predictions")]
    tested, validated = (
        by_model(r for r in rows if r["split"] == s) for s in ("test", "validation")
    )
    main = {name: tested[name] for name in job.models if name not in job.ablations}
    units = units_of(job, labels, main)
    angles = {row["photo"]: row["ita"] for row in read_table(tables.quality, "quality")}
    results = {
        "test": evaluate(job, tested, labels),
        "validation": None,
        "unleaked": None,
        "subgroups": score_subgroups(units, main, angles),
        "diagnostics": {name: diagnose(job, name, its, labels) for name, its in main.items()},
        "raters": study_raters(
            units, {n: tested[n] for n in tested if n not in job.ablations}, boxes
        ),
        "criterion": adapt_criterion(Units.of(job, labels, labels), boxes)
        if job.adapt_criterion
        else [],
    }
    if tables.splits is not None:
        shared = set(units_of(job, labels, validated).photos) & set(units.photos)
        results["validation"] = {
            **evaluate(job, validated, labels),
            "tested_in_other_folds": len(shared),
        }
        leaked = {photo for _, photo in read_leaked(tables.splits)}
        if leaked and not leaked.issuperset(units.photos):
            clean = {n: [r for r in its if r["photo"] not in leaked] for n, its in tested.items()}
            results["unleaked"] = evaluate(job, clean, labels)
    write_record(out, "statistics", {**job.model_dump(exclude={"comparisons"}), **results})


def by_model(rows: Iterable[Record]) -> dict[str, list[Record]]:
    grouped: dict[str, list[Record]] = {}
    for row in rows:
        grouped.setdefault(row["model"], []).append(row)
    return grouped


def units_of(
    job: StatisticsJob, labels: Mapping[str, Record], rows: Mapping[str, list[Record]]
) -> Units:
    """Every model of the job has answered for the same photos."""
    first = next(name for name in job.models if name in rows)
    return Units.of(job, labels, (row["photo"] for row in rows[first]))


def evaluate(
    job: StatisticsJob, rows: Mapping[str, list[Record]], labels: Mapping[str, Record]
) -> Record:
    units = units_of(job, labels, rows)
    answers = {name: units.answers(rows[name]) for name in job.models}
    scores = score(answers, units.subjects, Resampling(job.resamples, job.seed))
    families = (
        [(name, parent) for name in job.models if job.ablations.get(name) == parent]
        for parent in job.models
    )
    return {
        "photos": len(units.photos),
        "units": len(units),
        "subjects": len(set(units.subjects)),
        "models": {name: _describe(scores[name], rows[name], units) for name in job.models},
        "comparisons": compare(scores, job.comparisons),
        "ablations": [pair for family in families for pair in compare(scores, family)],
    }


def _describe(scored: Scored, rows: Sequence[Record], units: Units) -> Record:
    seeds = sorted({row["seed"] for row in rows} - {None})
    by_seed = [units.answers([row for row in rows if row["seed"] == seed]) for seed in seeds]
    sums = np.stack([tallies(answers).sum(axis=0) for answers in by_seed or [scored.answers]])
    seed_values = metrics(sums, scored.answers.grades)
    flagged = {(flag, row["photo"]) for row in rows for flag in row["flags"]}
    return {
        "metrics": {
            name: {
                **values,
                **dict(zip(("seed_mean", "seed_sd"), mean_and_sd(seed_values[name]), strict=True)),
                "seed_values": seed_values[name].tolist(),
            }
            for name, values in scored.estimates().items()
        },
        "seeds": seeds,
        **scored.by_grade(),
        "reliability": reliability(scored.answers),
        "flags": dict(sorted(Counter(flag for flag, _ in flagged).items())),
    }
