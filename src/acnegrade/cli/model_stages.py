"""Stages that train heads and predict."""

from typer import Context, Typer

from acnegrade.cli.options import Input, Json, ManyInputs, MaybeInput, Output
from acnegrade.config import jobs
from acnegrade.config.jobs import decode

app = Typer()


@app.command()
def density(
    context: Context,
    settings: Json,
    photos: Input,
    teachers: ManyInputs,
    labels: ManyInputs,
    boxes: ManyInputs,
    duplicates: Input,
    tokens: ManyInputs,
    heads: Output,
    maps: Output,
    out: Output,
    splits: MaybeInput = None,
) -> None:
    """Train a density detector's heads, and find lesions with them."""
    from acnegrade.cohorts.examples import Annotated
    from acnegrade.density.stage import run_density

    job, paths = decode(settings, jobs.DensityJob), iter(tokens)
    stores = [{cohort: next(paths) for cohort in job.cohorts} for _ in job.density.encoders]
    tables = Annotated(teachers, labels, boxes, splits, duplicates)
    run_density(job, photos, tables, stores, context.obj, heads, maps, out)


@app.command()
def ordinal(
    settings: Json, labels: Input, splits: Input, density: Input, grader: Output, out: Output
) -> None:
    """Choose and fit the ordinal grader, and predict."""
    from acnegrade.training.ordinal_model import run_ordinal

    run_ordinal(decode(settings, jobs.OrdinalJob), labels, splits, density, grader, out)


@app.command()
def global_head(
    context: Context,
    settings: Json,
    labels: Input,
    splits: Input,
    faces: Input,
    heads: Output,
    out: Output,
) -> None:
    """Train the global head."""
    from acnegrade.training.global_head import train_global

    train_global(decode(settings, jobs.GlobalJob), labels, splits, faces, context.obj, heads, out)


@app.command()
def global_model(settings: Json, splits: Input, anchors: Input, out: Output) -> None:
    """Predict with the global head alone."""
    from acnegrade.training.global_model import run_global

    run_global(decode(settings, jobs.ModelJob), splits, anchors, out)


@app.command()
def count_model(
    settings: Json, labels: Input, splits: Input, boxes: Input, fitted: Output, out: Output
) -> None:
    """Predict from the number of boxes."""
    from acnegrade.training.count_models import run_count_model

    run_count_model(decode(settings, jobs.CountJob), labels, splits, boxes, fitted, out)


@app.command()
def cg_haf(
    settings: Json,
    photos: Input,
    labels: Input,
    splits: Input,
    anchors: Input,
    boxes: Input,
    fitted: Output,
    out: Output,
) -> None:
    """Fit CG-HAF's stack, and predict."""
    from acnegrade.training.stack_model import run_stack

    run_stack(decode(settings, jobs.StackJob), photos, labels, splits, anchors, boxes, fitted, out)


@app.command()
def lens_grf(
    context: Context,
    settings: Json,
    labels: Input,
    splits: Input,
    anchors: Input,
    lesions: Input,
    heads: Output,
    out: Output,
) -> None:
    """Train the Set Transformer and the gated fusion, and predict."""
    from acnegrade.training.fusion import train_fusion

    job = decode(settings, jobs.FusionJob)
    train_fusion(job, labels, splits, anchors, lesions, context.obj, heads, out)
