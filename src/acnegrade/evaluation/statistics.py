"""The statistics stage: one cohort's models, scored and compared."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from acnegrade.dtypes import Floats
from acnegrade.evaluation.counts import diagnose_lesions, score_counts, score_typed_counts
from acnegrade.evaluation.criterion import adapt_to_models, adapt_to_raters
from acnegrade.evaluation.detection import pool_peaks
from acnegrade.evaluation.intervals import estimate_share
from acnegrade.evaluation.metrics import (
    compute_metrics,
    confidence_bin_members,
    reliability,
    tally_answers,
)
from acnegrade.evaluation.raters import study_raters
from acnegrade.evaluation.referral import score_referral
from acnegrade.evaluation.scoring import Scores, compare_pairs, score_baseline
from acnegrade.evaluation.subgroups import (
    describe_splits,
    find_untaught,
    score_subgroups,
    shown_columns,
)
from acnegrade.evaluation.units import Predictions, Units, by_model
from acnegrade.jobs import StatisticsJob
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import (
    BoxesBySource,
    SplitRow,
    read_all_boxes,
    read_frame,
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
    rows = pl.concat([read_frame(path, "predictions") for path in predictions], how="diagonal")
    units, placed = Units.read(job, labels, duplicates), read_split_rows(splits) if splits else []
    statistics = compute_statistics(units, rows, read_all_boxes(boxes), placed)
    write_record(out, "statistics", statistics | {"peaks": pool_peaks(detectors)})


def compute_statistics(
    cohort: Units, rows: pl.DataFrame, boxes: BoxesBySource, splits: Sequence[SplitRow] = ()
) -> Record:
    """Score and compare the models in these `rows` of the predictions table.

    Leaked photos are no test. They count only in `with_leaked`, and if there are no others, `test`
    is None.
    """
    if not any(label["subject"] for label in cohort.labels.values()):
        cohort = replace(cohort, job=cohort.job.model_copy(update={"unit": "photo"}))
    job, offered = cohort.job, rows.filter(split="test")
    leaked = {row["photo"] for row in splits if row["leaked"]}
    tested = by_model(offered.filter(~pl.col("photo").is_in(leaked)))
    unablated = {name: rows for name, rows in tested.items() if name not in job.ablations}
    main = {name: tested[name] for name in job.models if name in unablated}
    units = cohort.select(next(iter(main.values()))["photo"] if main else ())
    described = cohort if splits else units
    columns = shown_columns(described, units)
    parts = describe_splits(described, units.photos, splits, columns)
    validation = None
    if splits:
        validated = by_model(rows.filter(split="validation"))
        shared = set(validated[job.models[0]]["photo"]) & set(offered["photo"])
        validation = score_split(cohort, validated) | {"tested_in_other_folds": len(shared)}
    return job.model_dump(mode="json", exclude={"comparisons"}) | {
        "characteristics": parts,
        "untaught": find_untaught(parts),
        "test": score_split(cohort, tested) if tested else None,
        "with_leaked": score_split(cohort, by_model(offered)) if leaked else None,
        "validation": validation,
        "subgroups": score_subgroups(units, main, columns),
        "ungrouped": [name for name, column in columns.items() if not column.is_subgroup],
        "skin_tones": [name for name, column in columns.items() if column.is_skin_tone],
        "diagnostics": {name: diagnose_lesions(cohort, name, rows) for name, rows in main.items()},
        "raters": study_raters(units, unablated, boxes) if tested else None,
        "criterion": adapt_to_raters(cohort, boxes) if job.adapt_criterion else [],
        "automatic_criterion": adapt_to_models(units, main) if job.adapt_criterion else [],
        "lesion_types": {name: score_typed_counts(units, rows) for name, rows in main.items()},
        "peaks": {},
    }


def score_split(cohort: Units, predictions: Predictions) -> Record:
    """Score and compare the job's models, which have all answered for the same photos."""
    job = cohort.job
    units = cohort.select(predictions[job.models[0]]["photo"])
    scores = units.score_models({name: predictions[name] for name in job.models})
    families = (
        [(name, parent) for name in job.models if job.ablations.get(name) == parent]
        for parent in job.models
    )
    return {
        "photos": len(units.photos),
        "units": len(units),
        "subjects": len(set(units.subjects)),
        "models": {name: _describe(scores[name], predictions[name], units) for name in job.models},
        "baseline": score_baseline(scores),
        "comparisons": compare_pairs(scores, job.comparisons),
        "ablations": [pair for family in families for pair in compare_pairs(scores, family)],
    }


def _describe(scored: Scores, rows: pl.DataFrame, units: Units) -> Record:
    seeds = sorted(set(rows["seed"].drop_nulls()))
    by_seed = [units.answers(rows.filter(seed=seed)) for seed in seeds] or [scored.answers]
    sums = np.stack([tally_answers(answers).sum(axis=0) for answers in by_seed])
    seed_values = compute_metrics(sums, scored.answers.grades)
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
            estimate_share(scored.answers.right, inside, units.subjects)
            for inside in confidence_bin_members(scored.answers).T
        ],
        "referral": score_referral(scored),
        "count_errors": score_counts(units, rows),
        "flags": dict(sorted(Counter(flag for flag, _ in flagged).items())),
    }


def seed_spread(by_seed: Floats) -> Record:
    """Describe a metric's values over seeds. One seed has no sample SD."""
    sd = float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None
    return {"seed_mean": float(by_seed.mean()), "seed_sd": sd, "seed_values": by_seed.tolist()}
