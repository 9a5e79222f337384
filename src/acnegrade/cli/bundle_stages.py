"""Stages that freeze models, and use them frozen."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option, Typer

from acnegrade.cli.options import Input, Json, ManyInputs, Output
from acnegrade.config import jobs
from acnegrade.config.jobs import decode

app = Typer()


@app.command()
def bundle(settings: Json, statistics: Input, audit: Input, intake: Input, out: Output) -> None:
    """Freeze a model with its guards and its card. The settings name its files."""
    from acnegrade.grading.packing import write_bundle
    from acnegrade.report.prose import card_markdown, model_card
    from acnegrade.store.records import read_record

    job = decode(settings, jobs.BundleJob)
    records = (
        read_record(statistics, "statistics"),
        read_record(audit, "audit"),
        read_record(intake, "intake"),
    )
    write_bundle(job, card_markdown(job.described.name, model_card(job.described, *records)), out)


@app.command()
def fold_bundle(bundle: Input, fold: Annotated[int, Option()], out: Output) -> None:
    """Take one fold out of a bundle."""
    from acnegrade.grading.bundle import Bundle
    from acnegrade.grading.packing import copy_bundle

    whole = Bundle.open(bundle)
    copy_bundle(
        whole, out, whole.folds(fold), f"**Fold {fold} alone.** The card below is about all folds."
    )


@app.command()
def trial(
    context: Context,
    settings: Json,
    bundles: ManyInputs,
    photos: Input,
    labels: Input,
    boxes: Input,
    splits: Input,
    duplicates: Input,
    encoders: Annotated[Path, Option()],
    out: Output,
    scores: Output,
) -> None:
    """Try frozen models on test photos or on another cohort, and score their guards."""
    from acnegrade.evaluation.guards import score_guards
    from acnegrade.grading.bundle import Bundle
    from acnegrade.grading.trial import Tables, run_trial

    job, tables = decode(settings, jobs.TrialJob), Tables(photos, labels, boxes, splits, duplicates)
    run_trial(job, [Bundle.open(folder, encoders) for folder in bundles], tables, context.obj, out)
    score_guards(job, out, labels, scores)


@app.command()
def grades(
    context: Context,
    settings: Json,
    bundle: Input,
    encoders: Annotated[Path, Option()],
    out: Output,
) -> None:
    """Grade unlabelled photos."""
    from acnegrade.grading.bundle import Bundle
    from acnegrade.grading.grader import Grader
    from acnegrade.grading.outputs import grade_into

    job = decode(settings, jobs.GradingJob)
    grader = Grader.of(Bundle.open(bundle, encoders), None, context.obj, job.routing)
    grade_into(out, grader, [job.photos], job.table, {}, job.review)
