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

    scan(decode(settings, jobs.ScanJob).folder, context.obj.cache).write(out)


@app.command()
def labels(
    context: Context,
    settings: Json,
    photos: Input,
    labels: Output,
    boxes: Output,
    intake: Output,
    disagreements: Output,
) -> None:
    """Check and read the table and the raters' boxes."""
    from acnegrade.cohorts.intake import read_cohort

    job = decode(settings, jobs.LabelsJob)
    read_cohort(job, photos, context.obj.cache, labels, boxes, intake, disagreements)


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
