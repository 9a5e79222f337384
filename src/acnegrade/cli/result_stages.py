"""Stages that audit, score and report."""

from typing import Annotated

from typer import Option, Typer

from acnegrade.cli.options import Input, Inputs, Json, Output
from acnegrade.config import jobs
from acnegrade.config.jobs import decode

app = Typer()


@app.command()
def audit(
    settings: Json,
    photos: Input,
    labels: Input,
    splits: Input,
    boxes: Input,
    intake: Input,
    out: Output,
) -> None:
    """Find identical photos, and subjects on both sides of a split."""
    from acnegrade.audit.cohort import audit_cohort

    print(audit_cohort(decode(settings, jobs.AuditJob), photos, labels, splits, boxes, intake, out))


@app.command()
def mask_quality(photos: Input, masks: Input, boxes: Input, out: Output) -> None:
    """Measure how much skin and how many lesions each mask keeps."""
    from acnegrade.audit.masks import audit_masks

    audit_masks(photos, masks, boxes, out)


@app.command()
def detector_scores(
    fold: Annotated[int, Option()], splits: Input, boxes: Input, detections: Input, out: Output
) -> None:
    """Score a detector against the rater's boxes."""
    from acnegrade.evaluation.detection import score_detector

    score_detector(fold, splits, boxes, detections, out)


@app.command()
def statistics(predictions: Inputs, settings: Json, labels: Input, out: Output) -> None:
    """Compute metrics, intervals and paired tests."""
    from acnegrade.evaluation.statistics import write_statistics

    write_statistics(decode(settings, jobs.StatisticsJob), labels, predictions, out)


@app.command()
def report(settings: Json, out: Output, headline: Output) -> None:
    """Write the HTML report and the headline table."""
    from acnegrade.report.page import write_report

    write_report(decode(settings, jobs.ReportJob).config, out, headline)
