"""The commands that run a study: `run`, which starts Snakemake, and `stage`, which its rules call.

This module loads without NumPy, since each job limits its threads to a number of its own first.
"""

import inspect
import json
import logging
import os
import subprocess
import sys
from itertools import chain, pairwise, takewhile
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Annotated

from pydantic import validate_call
from typer import Argument, Context, Option

from acnegrade.files import PIPELINE, PROJECT_FILE
from acnegrade.progress import BRIEF, Progress
from acnegrade.runtime import DeviceName, Runtime, keep_freed_memory, limit_threads
from acnegrade.store.output_folder import refuse_inside_bundle


def run(
    context: Context,
    resume: Annotated[
        bool, Option("--resume", help="First lift the lock that a killed run left.")
    ] = False,
) -> None:
    """Run the study in the folder that you name first, or else the one here. Targets and other
    options go to Snakemake."""
    arguments = list(context.args)
    if arguments and Path(arguments[0], PROJECT_FILE).is_file():
        os.chdir(arguments.pop(0))
    command = snakemake_command(arguments)
    if resume:
        subprocess.run([*command, "--unlock"], check=False)  # if it fails, the run says why
    elif any(Path(".snakemake/locks").glob("*.lock")):
        advice = "A run has locked this folder. If it was killed, use `acnegrade run --resume`."
        print(advice, file=sys.stderr, flush=True)
    os.execve(command[0], command, os.environ | {BRIEF: "1"})


def snakemake_command(arguments: list[str]) -> list[str]:
    """Return Snakemake's command line. The study's file comes before any other config, and all
    cores are used unless told."""
    parts = (word.split("=", 1) if word.startswith("--") else [word] for word in arguments)
    words = list(chain.from_iterable(parts))
    folders = (Path(after) for word, after in pairwise(words) if word in ("--directory", "-d"))
    moved = next(folders, Path())
    flags = [n for n, word in enumerate(words) if word in ("--configfile", "--configfiles")]
    first = [str(own)] if (own := moved / PROJECT_FILE).exists() else []
    for flag in flags[:-1]:  # Snakemake reads only the last of them
        first += takewhile(lambda word: not word.startswith("-"), words[flag + 1 :])
    if first:
        place = flags[-1] + 1 if flags else len(words)
        words[place:place] = first if flags else ["--configfile", *first]
    options = ["--cores", "all", "--snakefile", str(PIPELINE / "Snakefile")]
    return [sys.executable, "-m", "snakemake", *options, *words]


def stage(
    context: Context,
    function: Annotated[str, Argument(help="Such as features.embeddings.embed_faces.")],
    settings: Annotated[str, Option(help="The rule's settings, as JSON.")],
    files: Annotated[str, Option(help="Its inputs and outputs by name, as JSON.")],
    cache: Annotated[Path | None, Option(envvar="ACNEGRADE_CACHE")] = None,
    device: Annotated[DeviceName, Option(envvar="ACNEGRADE_DEVICE")] = "auto",
    threads: Annotated[int, Option(min=1)] = 1,
    shard: Annotated[tuple[int, int], Option(help="Its number from 0, and how many.")] = (0, 1),
) -> None:
    """Run one job of the workflow. `snakemake -p` prints these commands, ready to paste."""
    logging.getLogger("acnegrade").setLevel(logging.INFO)
    paths = json.loads(files)
    if not cache:  # among the results, where `forget` finds it if the job is killed
        (results := Path([*paths.values()][-1]).parent).mkdir(parents=True, exist_ok=True)
        cache = Path(context.with_resource(TemporaryDirectory(prefix=".partial-", dir=results)))
    refuse_inside_bundle(cache)
    keep_freed_memory()
    Progress.style = "lines"
    runtime = Runtime(cache, device, limit_threads(threads), shard)
    work = resolve_name(f"acnegrade.{function}")
    arguments = json.loads(settings)["arguments"]
    if "runtime" in inspect.signature(work).parameters:
        arguments["runtime"] = runtime
    validate_call(work)(**arguments, **paths)
