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
    context: Context, settings: Json, labels: Input, splits: Input, faces: Input, out: Output
) -> None:
    """Train the global head."""
    from acnegrade.training.global_model import train_global

    train_global(decode(settings, jobs.GlobalJob), labels, splits, faces, context.obj, out)


@app.command()
def global_model(
    context: Context, settings: Json, splits: Input, faces: Input, heads: Input, out: Output
) -> None:
    """Predict with the global head alone."""
    from acnegrade.training.global_model import run_global

    run_global(decode(settings, jobs.ModelJob), splits, faces, heads, context.obj, out)


@app.command()
def count_rule(settings: Json, splits: Input, boxes: Input, out: Output) -> None:
    """Predict from the number of boxes."""
    from acnegrade.training.count_rule import run_count_rule

    run_count_rule(decode(settings, jobs.CountRuleJob), splits, boxes, out)


@app.command()
def lens_grf(
    context: Context,
    settings: Json,
    labels: Input,
    splits: Input,
    faces: Input,
    lesions: Input,
    anchor: Input,
    heads: Output,
    out: Output,
) -> None:
    """Train the Set Transformer and the gated fusion, and predict."""
    from acnegrade.training.fusion import train_fusion

    job = decode(settings, jobs.FusionJob)
    train_fusion(job, labels, splits, faces, lesions, anchor, context.obj, heads, out)
