"""The statistics stage: one cohort's models, scored and compared."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from acnegrade.cohorts.groups import persons_of
from acnegrade.config.jobs import StatisticsJob
from acnegrade.dtypes import Floats
from acnegrade.evaluation.box_doubts import boxes_to_check
from acnegrade.evaluation.characteristics import characteristics, untaught
from acnegrade.evaluation.count_errors import count_errors
from acnegrade.evaluation.criterion import adapt_automatically, adapt_criterion
from acnegrade.evaluation.diagnostics import diagnose
from acnegrade.evaluation.metrics import confidence_bins, metrics, reliability, tallies
from acnegrade.evaluation.raters import study_raters
from acnegrade.evaluation.referral import score_referral
from acnegrade.evaluation.scoring import Scored, baseline, compare
from acnegrade.evaluation.subgroups import score_subgroups
from acnegrade.evaluation.typed_errors import typed_errors
from acnegrade.evaluation.units import Predictions, Units
from acnegrade.store.box_table import read_all_boxes, read_boxes
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import Label, read_frame, read_labels, read_leaked, read_split_rows


def write_statistics(
    job: StatisticsJob,
    labels: Path,
    boxes: Path,
    quality: Path,
    predictions: Sequence[Path],
    out: Path,
    splits: Path | None = None,
    duplicates: Path | None = None,
    photos: Path | None = None,
    maps: Sequence[Path] = (),
) -> None:
    """A cohort that models are transferred to has no `splits`. The `duplicates` tell which
    photos with no subject show one face. The `maps` of the `photos` are out of fold."""
    label_of, drawn = read_labels(labels), read_all_boxes(boxes)
    if not any(row["subject"] for row in label_of.values()):
        job = job.model_copy(update={"unit": "photo"})
    rows = pl.concat([read_frame(path, "predictions") for path in predictions], how="diagonal")
    tested = by_model(rows.filter(split="test"))
    unablated = {name: its for name, its in tested.items() if name not in job.ablations}
    main = {name: tested[name] for name in job.models if name in unablated}
    persons = persons_of(job.cohort, label_of, duplicates)
    units = units_of(job, label_of, main, persons)
    everything = Units.of(job, label_of, label_of, persons)
    angles = dict(read_frame(quality, "quality", ["photo", "ita"]).iter_rows())
    parts = characteristics(units, read_split_rows(splits) if splits else [], angles)
    results = {
        "characteristics": parts,
        "untaught": untaught(parts),
        "test": evaluate(job, tested, label_of, persons),
        "validation": None,
        "unleaked": None,
        "subgroups": score_subgroups(units, main, angles),
        "diagnostics": {name: diagnose(job, name, its, label_of) for name, its in main.items()},
        "raters": study_raters(units, unablated, drawn),
        "criterion": adapt_criterion(everything, drawn) if job.adapt_criterion else [],
        "automatic_criterion": adapt_automatically(units, main) if job.adapt_criterion else [],
        "lesion_types": {name: typed_errors(units, its) for name, its in main.items()},
        "boxes_to_check": boxes_to_check(read_boxes(boxes), photos, maps) if photos else [],
    }
    if splits:
        validated = by_model(rows.filter(split="validation"))
        shared = set(units_of(job, label_of, validated, persons).photos) & set(units.photos)
        results["validation"] = {
            **evaluate(job, validated, label_of, persons),
            "tested_in_other_folds": len(shared),
        }
        leaked = {photo for _, photo in read_leaked(splits)}
        if leaked and not leaked.issuperset(units.photos):
            clean = rows.filter(~pl.col("photo").is_in(leaked), split="test")
            results["unleaked"] = evaluate(job, by_model(clean), label_of, persons)
    write_record(out, "statistics", {**job.model_dump(exclude={"comparisons"}), **results})


def by_model(rows: pl.DataFrame) -> Predictions:
    return {model: its for (model,), its in rows.group_by("model", maintain_order=True)}


def units_of(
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
    units = units_of(job, labels, predictions, persons)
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
