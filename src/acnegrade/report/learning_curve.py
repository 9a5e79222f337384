"""How many labels are enough: the stage that scores a learning curve, and its section."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean

import matplotlib
import polars as pl

from acnegrade.blocks import Block, Plot, Table, heading
from acnegrade.evaluation.scoring import score_baseline
from acnegrade.evaluation.units import Units, by_model
from acnegrade.files import atomic_write
from acnegrade.jobs import StatisticsJob
from acnegrade.report.figures import GREY, STYLE, band_plot
from acnegrade.report.publishing import export_plot
from acnegrade.report.results import CURVE_FILE
from acnegrade.report.tables import metric_cells
from acnegrade.store.records import Record, write_record
from acnegrade.store.tables import read_facts, read_frame

SERIES = {"graded": "Graded photos, with no boxes", "boxed": "Boxed photos, beside all grades"}


def score_curve(
    job: StatisticsJob, labels: Path, duplicates: Path, points: Sequence[Path], out: Path
) -> None:
    """Run the stage. `points` has a table for each fold. A point that some fold lacks is left out,
    so that all are scored on the same photos."""
    folds = [read_frame(path, "predictions") for path in points]
    totals = [read_facts(path, "predictions")["totals"] for path in points]
    shared = set.intersection(*(set(rows["model"]) for rows in folds))
    rows = pl.concat(folds)
    units = Units.read(job, labels, duplicates).select(rows["photo"])
    scores = units.score_models(by_model(rows.filter(pl.col("model").is_in(shared))))
    scored = []
    for name, score in scores.items():
        kind, size = name.split()
        photos = round(mean(total[kind] for total in totals)) if size == "all" else int(size)
        scored.append({"labels": kind, "photos": photos, **score.estimates(["accuracy", "kappa"])})
    curve = {"model": job.models[0], "unit": units.job.unit, "tested": len(units), "points": scored}
    curve["baseline"] = score_baseline(scores)["metrics"]["accuracy"]["value"]
    with atomic_write(out) as folder, matplotlib.rc_context(STYLE):
        write_record(folder / CURVE_FILE, "learning_curve", curve)
        export_plot(_curve_plot(curve), folder, job.synthetic)


def curve_blocks(curve: Record) -> Iterator[Block]:
    yield _curve_plot(curve)
    rows = (
        {
            "Labels": SERIES[point["labels"]],
            "Photos": point["photos"],
            **metric_cells(point, ("accuracy", "kappa")),
        }
        for point in curve["points"]
    )
    yield Table.from_rows("learning_curve", "The points of the learning curve.", rows)


def _curve_plot(curve: Record) -> Plot:
    series: dict[str, dict[int, Record]] = {}
    for point in curve["points"]:
        series.setdefault(SERIES[point["labels"]], {})[point["photos"]] = point["accuracy"]
    caption = (
        f"The model {curve['model']}, trained again on fewer labels, and scored on the same "
        f"{curve['tested']} test {curve['unit']}s each time. The 95% intervals cover the chance in "
        "who was tested, and not in which photos were drawn for training."
    )
    figure = band_plot(series, "Photos to learn from", heading("accuracy"))
    figure.axes[0].axhline(100 * curve["baseline"], color=GREY, linewidth=1)
    return Plot("learning_curve", f"{caption} The line is for the commonest grade.", figure)
