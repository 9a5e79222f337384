"""Stages that score and report."""

from typer import Typer

from acnegrade.cli.options import Input, Inputs, Json, MaybeInput, Output
from acnegrade.config import jobs
from acnegrade.config.jobs import decode

app = Typer()


@app.command()
def detector_scores(
    settings: Json, labels: Input, splits: Input, boxes: Input, detections: Input, out: Output
) -> None:
    """Score a detector against the rater's boxes."""
    from acnegrade.evaluation.detection import score_detector

    score_detector(decode(settings, jobs.DetectorScoresJob), labels, splits, boxes, detections, out)


@app.command()
def statistics(
    predictions: Inputs,
    settings: Json,
    labels: Input,
    boxes: Input,
    quality: Input,
    out: Output,
    splits: MaybeInput = None,
) -> None:
    """Compute metrics, intervals and paired tests."""
    from acnegrade.evaluation.statistics import Tables, write_statistics

    write_statistics(
        decode(settings, jobs.StatisticsJob),
        Tables(labels, boxes, quality, splits, predictions),
        out,
    )


@app.command()
def report(settings: Json, out: Output, files: Output, headline: Output) -> None:
    """Write the HTML report and the headline table."""
    from acnegrade.report.page import write_report

    write_report(decode(settings, jobs.ReportJob).config, out, files, headline)
