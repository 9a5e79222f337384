"""Stages that bring photos, labels and weights into a study."""

from typer import Context, Typer

from acnegrade.cli.options import Input, Json, Output
from acnegrade.config import jobs
from acnegrade.config.jobs import decode
from acnegrade.config.schema import Drawing

app = Typer()


@app.command()
def demo(settings: Json, out: Output) -> None:
    """Draw the synthetic cohort."""
    from acnegrade.cohorts.demo.cohort import draw_cohort

    draw_cohort(decode(settings, Drawing), out)


@app.command()
def scan(context: Context, settings: Json, out: Output) -> None:
    """Hash and decode every photo."""
    from acnegrade.cohorts.scan import scan

    scan(decode(settings, jobs.ScanJob).folder, context.obj.cache, out)


@app.command()
def labels(
    settings: Json, photos: Input, labels: Output, splits: Output, boxes: Output, intake: Output
) -> None:
    """Read grades, splits and the rater's boxes."""
    from acnegrade.cohorts.intake import read_cohort

    read_cohort(decode(settings, jobs.LabelsJob), photos, labels, splits, boxes, intake)


@app.command()
def encoder_weights(settings: Json, out: Output) -> None:
    """Fetch an encoder."""
    from acnegrade.features.pretrained import fetch_encoder

    fetch_encoder(decode(settings, jobs.EncoderWeightsJob), out)


@app.command()
def detector_weights(settings: Json, out: Output) -> None:
    """Fetch or build a detector's first weights."""
    from acnegrade.detection.first_weights import fetch_detector

    fetch_detector(decode(settings, jobs.DetectorWeightsJob), out)
