"""Stages that score and report."""

from typing import Annotated

from typer import Option, Typer

from acnegrade.cli.options import Input, Inputs, Json, Output
from acnegrade.config import jobs
from acnegrade.config.jobs import decode

app = Typer()


@app.command()
def detector_scores(
    fold: Annotated[int, Option()], splits: Input, boxes: Input, detections: Input, out: Output
) -> None:
    """Score a detector against the rater's boxes."""
    from acnegrade.evaluation.detection import score_detector

    score_detector(fold, splits, boxes, detections, out)


@app.command()
def statistics(
    predictions: Inputs, settings: Json, labels: Input, splits: Input, out: Output
) -> None:
    """Compute metrics, intervals and paired tests."""
    from acnegrade.evaluation.statistics import write_statistics

    write_statistics(decode(settings, jobs.StatisticsJob), labels, splits, predictions, out)


@app.command()
def report(settings: Json, out: Output, headline: Output) -> None:
    """Write the HTML report and the headline table."""
    from acnegrade.report.page import write_report

    write_report(decode(settings, jobs.ReportJob).config, out, headline)
