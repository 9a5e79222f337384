"""The stage that scores the points of a learning curve, and draws it."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mean

import matplotlib
import polars as pl

from acnegrade.cohorts.groups import identify_persons
from acnegrade.config.jobs import StatisticsJob
from acnegrade.evaluation.scoring import baseline
from acnegrade.evaluation.statistics import by_model
from acnegrade.evaluation.units import Units, with_unit
from acnegrade.report.exports import export_plot
from acnegrade.report.figures import STYLE
from acnegrade.report.sections.learning_curve import CURVE_FILE, curve_plot
from acnegrade.store.atomic import atomic_write
from acnegrade.store.records import write_record
from acnegrade.store.tables import read_facts, read_frame, read_labels


def score_curve(
    job: StatisticsJob, labels: Path, duplicates: Path, points: Sequence[Path], out: Path
) -> None:
    """`points` has a table for each fold. A point that some fold lacks is left out, so that all
    are scored on the same photos."""
    folds = [read_frame(path, "predictions") for path in points]
    totals = [read_facts(path, "predictions")["totals"] for path in points]
    shared = set.intersection(*(set(rows["model"]) for rows in folds))
    predictions = by_model(pl.concat(folds).filter(pl.col("model").is_in(shared)))
    job, label_of = with_unit(job, labels), read_labels(labels)
    persons = identify_persons(job.cohort, label_of, duplicates)
    units = Units.of(job, label_of, pl.concat(folds)["photo"], persons)
    scores = units.score({name: units.answers(rows) for name, rows in predictions.items()})
    scored = []
    for name, score in scores.items():
        kind, size = name.split()
        photos = round(mean(total[kind] for total in totals)) if size == "all" else int(size)
        scored.append({"labels": kind, "photos": photos, **score.estimates(["accuracy", "kappa"])})
    curve = {"model": job.models[0], "unit": job.unit, "tested": len(units), "points": scored}
    curve["baseline"] = baseline(scores)["metrics"]["accuracy"]["value"]
    with atomic_write(out) as folder, matplotlib.rc_context(STYLE):
        write_record(folder / CURVE_FILE, "learning_curve", curve)
        export_plot(curve_plot(curve), folder, job.synthetic)
