"""The commands of `acnegrade cache`: info, verify, prune and forget."""

from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option, confirm

from acnegrade.api.options import ConfigFiles
from acnegrade.cli.pruning import (
    Step,
    file_sizes,
    list_recipe_folders,
    plan_pruning,
    scanned_cohorts,
)
from acnegrade.settings import project_settings
from acnegrade.versions import BUILT_ON
from acnegrade.workflow.config import Config
from acnegrade.workflow.load import load_config

Folder = Annotated[Path | None, Option(envvar="ACNEGRADE_CACHE", help="Without it: the config's.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask first.")]


def info(cache: Folder = None, configfile: ConfigFiles = None) -> None:
    """Show what each stage keeps."""
    recipes = list_recipe_folders(cache or _config(configfile).cache)
    stages = {stage: list(own) for stage, own in groupby(recipes, attrgetter("stage"))}
    print(f"{'Stage':<14}{'Recipes':>8}{'Files':>8}{'MB':>12}")
    for stage, own in [*stages.items(), ("all", recipes)]:
        sizes = [size for recipe in own for size in file_sizes(recipe.folder)]
        print(f"{stage:<14}{len(own):>8}{len(sizes):>8}{sum(sizes) / 1e6:>12.1f}")


def verify(cache: Folder = None, configfile: ConfigFiles = None) -> None:
    """Check every checksum. The exit status is 1 if anything is damaged."""
    recipes = list_recipe_folders(cache or _config(configfile).cache)
    damaged = [path for recipe in recipes for path in recipe.damaged()]
    for path in damaged:
        print(f"Damaged: {path}")
    counts = f"{sum(len(recipe.files) for recipe in recipes)} checked, {len(damaged)} damaged."
    advice = "A run computes these again when it needs them; `prune` deletes them now."
    print(f"{counts} {advice}" if damaged else counts)
    raise Exit(bool(damaged))


def prune(
    unused_days: Annotated[
        float | None, Option(min=0, help="Also delete what no job has opened for this long.")
    ] = None,
    stage: Annotated[list[str] | None, Option(help="Also delete all of this stage's.")] = None,
    orphans: Annotated[
        bool, Option("--orphans", help="Also delete the values of photos that no study here has.")
    ] = False,
    yes: Yes = False,
    cache: Folder = None,
    configfile: ConfigFiles = None,
) -> None:
    """Delete damaged and abandoned files, and join small segments. It shows its plan first."""
    if not set(stage or ()) <= BUILT_ON.keys():
        raise BadParameter(f"choose from {', '.join(sorted(BUILT_ON))}.", param_hint="--stage")
    kept = None
    if orphans:
        scanned = scanned_cohorts(_config(configfile).results)
        kept = {sha256 for hashes in scanned.values() for sha256 in hashes.values()}
    folder = cache or _config(configfile).cache
    _carry_out(list(plan_pruning(folder, unused_days, stage or (), kept)), yes)


def forget(
    subject: Annotated[str, Argument(help="As in the table's column of subjects.")],
    cohort: Annotated[str | None, Option(help="Where several have a subject of that name.")] = None,
    graded: Annotated[
        list[Path] | None, Option(help="The --out of `grade` or of another command, to search too.")
    ] = None,
    yes: Yes = False,
    cache: Folder = None,
    configfile: ConfigFiles = None,
) -> None:
    """Remove a subject from the cache and from every study's results. It shows its plan first."""
    from acnegrade.cli.forgetting import Withdrawal, models_trained_on, plan_forgetting

    config = _config(configfile)
    caches = [cache or config.cache, *(folder / "cache" for folder in graded or ())]
    withdrawal = Withdrawal.find(config.results, caches, subject, cohort, graded or ())
    print(f"Their photos: {', '.join(sorted(withdrawal.listed))}")
    if copies := sorted(set().union(*withdrawal.photos.values()) - withdrawal.listed):
        print(f"Identical copies that are not listed as theirs: {', '.join(copies)}")
    _print_models(*models_trained_on(withdrawal.photos))
    _carry_out(plan_forgetting(withdrawal, caches, config.results, config.splits), yes)
    print(
        "Your own photos, boxes and table are untouched. Take all their photos out of them, "
        "then run again."
    )


def _print_models(learnt: list[Path], untold: list[Path]) -> None:
    kept = "are kept until a run trains them again:"
    if learnt:
        print(f"These learnt from them, and {kept}", *learnt, sep="\n  ")
    if untold:
        why = "The splits have changed since these were trained, or are missing"
        doubt = "acnegrade cannot tell whether they learnt from them"
        print(f"{why}, so {doubt}. They {kept}", *untold, sep="\n  ")
    if not (learnt or untold):
        print("No model learnt from them.")


def _carry_out(steps: list[Step], yes: bool) -> None:
    print("The plan:" if steps else "Nothing to do.")
    for step in steps:
        print(f"  {step.text}")
    if steps and (yes or confirm("Go ahead?", abort=True)):
        for step in steps:
            step.do()
        print("Done.")


def _config(files: list[Path] | None) -> Config:
    return load_config(project_settings(files))
