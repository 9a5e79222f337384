"""The statistics stage: one cohort's models, scored and compared."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from acnegrade.cohorts.groups import identify_persons
from acnegrade.dtypes import Floats
from acnegrade.evaluation.counts import count_errors, typed_errors
from acnegrade.evaluation.criterion import adapt_automatically, adapt_criterion
from acnegrade.evaluation.detection import pooled_peaks
from acnegrade.evaluation.metrics import confidence_bins, metrics, reliability, tallies
from acnegrade.evaluation.raters import diagnose, study_raters
from acnegrade.evaluation.referral import score_referral
from acnegrade.evaluation.scoring import Scored, baseline, compare
from acnegrade.evaluation.subgroups import characteristics, score_subgroups, shown_columns, untaught
from acnegrade.evaluation.units import Predictions, Units, with_unit
from acnegrade.jobs import StatisticsJob
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import (
    BoxesBySource,
    Label,
    SplitRow,
    read_all_boxes,
    read_duplicates,
    read_facts,
    read_frame,
    read_labels,
    read_split_rows,
)


def write_statistics(
    job: StatisticsJob,
    labels: Path,
    boxes: Path,
    predictions: Sequence[Path],
    duplicates: Path,
    out: Path,
    splits: Path | None = None,
    detectors: Sequence[Path] = (),
) -> None:
    """Run the statistics stage. A cohort that models are transferred to has no `splits`, and
    `detectors` are their scores in each fold."""
    graded = read_labels(labels)
    statistics = compute_statistics(
        with_unit(job, read_facts(labels, "labels").get("by_visit")),
        graded,
        identify_persons(job.cohort, graded, read_duplicates(duplicates)),
        pl.concat([read_frame(path, "predictions") for path in predictions], how="diagonal"),
        read_all_boxes(boxes),
        read_split_rows(splits) if splits else [],
    )
    write_record(out, "statistics", statistics | {"peaks": pooled_peaks(detectors)})


def compute_statistics(
    job: StatisticsJob,
    label_of: Mapping[str, Label],
    persons: Mapping[str, str],
    rows: pl.DataFrame,
    drawn: BoxesBySource,
    splits: Sequence[SplitRow] = (),
) -> Record:
    """Score and compare the models in these `rows` of the predictions table.

    Leaked photos are no test. They count only in `with_leaked`, and if there are no others, `test`
    is None.
    """
    if not any(row["subject"] for row in label_of.values()):
        job = job.model_copy(update={"unit": "photo"})
    leaked, offered = {row["photo"] for row in splits if row["leaked"]}, rows.filter(split="test")
    tested = by_model(offered.filter(~pl.col("photo").is_in(leaked)))
    unablated = {name: rows for name, rows in tested.items() if name not in job.ablations}
    main = {name: tested[name] for name in job.models if name in unablated}
    everything = Units.of(job, label_of, label_of, persons)
    units = build_units(job, label_of, main, persons) if main else everything.among(())
    described = everything if splits else units
    columns = shown_columns(described, units)
    parts = characteristics(described, units.photos, splits, columns)
    results = {
        "characteristics": parts,
        "untaught": untaught(parts),
        "test": evaluate(job, tested, label_of, persons) if tested else None,
        "with_leaked": evaluate(job, by_model(offered), label_of, persons) if leaked else None,
        "validation": None,
        "subgroups": score_subgroups(units, main, columns),
        "ungrouped": [name for name, column in columns.items() if not column.is_subgroup],
        "skin_tones": [name for name, column in columns.items() if column.is_skin_tone],
        "diagnostics": {name: diagnose(job, name, rows, label_of) for name, rows in main.items()},
        "raters": study_raters(units, unablated, drawn) if tested else None,
        "criterion": adapt_criterion(everything, drawn) if job.adapt_criterion else [],
        "automatic_criterion": adapt_automatically(units, main) if job.adapt_criterion else [],
        "lesion_types": {name: typed_errors(units, rows) for name, rows in main.items()},
        "peaks": {},
    }
    if splits:
        validated = by_model(rows.filter(split="validation"))
        shared = set(build_units(job, label_of, validated, persons).photos) & set(offered["photo"])
        results["validation"] = {
            **evaluate(job, validated, label_of, persons),
            "tested_in_other_folds": len(shared),
        }
    return job.model_dump(mode="json", exclude={"comparisons"}) | results


def by_model(rows: pl.DataFrame) -> Predictions:
    return {model: part for (model,), part in rows.group_by("model", maintain_order=True)}


def build_units(
    job: StatisticsJob,
    labels: Mapping[str, Label],
    predictions: Predictions,
    persons: Mapping[str, str] | None = None,
) -> Units:
    """Every model of the job has answered for the same photos."""
    first = next(name for name in job.models if name in predictions)
    return Units.of(job, labels, predictions[first]["photo"], persons)


def evaluate(
    job: StatisticsJob,
    predictions: Predictions,
    labels: Mapping[str, Label],
    persons: Mapping[str, str] | None = None,
) -> Record:
    units = build_units(job, labels, predictions, persons)
    scores = units.score({name: units.answers(predictions[name]) for name in job.models})
    families = (
        [(name, parent) for name in job.models if job.ablations.get(name) == parent]
        for parent in job.models
    )
    return {
        "photos": len(units.photos),
        "units": len(units),
        "subjects": len(set(units.subjects)),
        "models": {name: _describe(scores[name], predictions[name], units) for name in job.models},
        "baseline": baseline(scores),
        "comparisons": compare(scores, job.comparisons),
        "ablations": [pair for family in families for pair in compare(scores, family)],
    }


def _describe(scored: Scored, rows: pl.DataFrame, units: Units) -> Record:
    seeds = sorted(set(rows["seed"].drop_nulls()))
    by_seed = [units.answers(rows.filter(seed=seed)) for seed in seeds] or [scored.answers]
    sums = np.stack([tallies(answers).sum(axis=0) for answers in by_seed])
    seed_values = metrics(sums, scored.answers.grades)
    flagged = {(f, photo) for photo, flags in rows["photo", "flags"].iter_rows() for f in flags}
    return {
        "metrics": {
            name: {**estimate, **seed_spread(seed_values[name])}
            for name, estimate in scored.estimates().items()
        },
        "seeds": seeds,
        "counts": not rows["count"].has_nulls(),
        **scored.by_grade(),
        "reliability": reliability(scored.answers),
        "accuracy_by_bin": [
            units.resampling.share(scored.answers.right, inside, units.subjects)
            for inside in confidence_bins(scored.answers).T
        ],
        "referral": score_referral(scored),
        "count_errors": count_errors(units, rows),
        "flags": dict(sorted(Counter(flag for flag, _ in flagged).items())),
    }


def seed_spread(by_seed: Floats) -> Record:
    """One seed has no sample SD."""
    sd = float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None
    return {"seed_mean": float(by_seed.mean()), "seed_sd": sd, "seed_values": by_seed.tolist()}
