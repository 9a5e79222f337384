"""Stages that work on pixels, behind the cache."""

from typer import Context, Typer

from acnegrade.cli.options import Input, Json, ManyInputs, MaybeInput, Output
from acnegrade.config import jobs
from acnegrade.config.jobs import decode
from acnegrade.config.schema import Mask

app = Typer()


@app.command()
def masks(context: Context, settings: Json, photos: Input, out: Output) -> None:
    """Segment the skin."""
    from acnegrade.features.masks import make_masks

    make_masks(decode(settings, Mask), photos, context.obj, out)


@app.command()
def quality(context: Context, photos: Input, out: Output) -> None:
    """Measure each photo's sharpness, exposure and skin tone."""
    from acnegrade.features.quality import measure_photos

    measure_photos(photos, context.obj, out)


@app.command()
def faces(
    context: Context, settings: Json, photos: Input, masks: Input, weights: Input, out: Output
) -> None:
    """Embed the masked photos."""
    from acnegrade.features.faces import embed_faces

    embed_faces(decode(settings, jobs.FacesJob), photos, masks, weights, context.obj, out)


@app.command()
def detector(
    context: Context,
    settings: Json,
    photos: ManyInputs,
    labels: ManyInputs,
    boxes: ManyInputs,
    duplicates: Input,
    weights: Input,
    out: Output,
    splits: MaybeInput = None,
) -> None:
    """Train a detector."""
    from acnegrade.cohorts.examples import Annotated
    from acnegrade.detection.train import train_detector

    job = decode(settings, jobs.DetectorJob)
    train_detector(
        job, Annotated(photos, labels, boxes, splits, duplicates), weights, context.obj, out
    )


@app.command()
def detections(
    context: Context, settings: Json, photos: Input, detector: Input, out: Output
) -> None:
    """Find lesions."""
    from acnegrade.detection.detect import detect

    detect(decode(settings, jobs.DetectionsJob), photos, detector, context.obj, out)


@app.command()
def tokens(context: Context, settings: Json, photos: Input, weights: Input, out: Output) -> None:
    """Encode each photo as a grid of tokens."""
    from acnegrade.features.tokens import embed_tokens

    embed_tokens(decode(settings, jobs.TokensJob), photos, weights, context.obj, out)


@app.command()
def lesions(
    context: Context, settings: Json, photos: Input, boxes: Input, weights: Input, out: Output
) -> None:
    """Embed each photo's most confident boxes."""
    from acnegrade.features.lesions import embed_lesions

    embed_lesions(decode(settings, jobs.LesionsJob), photos, boxes, weights, context.obj, out)
