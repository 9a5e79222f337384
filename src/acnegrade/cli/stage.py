"""`acnegrade stage`: the command behind every rule."""

import inspect
import json
import logging
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Context, Option

from acnegrade.cli.options import Cache, Device, runtime_for


def stage(
    context: Context,
    function: Annotated[str, Argument(help="Such as features.faces.embed_faces.")],
    settings: Annotated[str, Option(help="The rule's settings, as JSON.")],
    files: Annotated[str, Option(help="Its inputs and outputs by name, as JSON.")],
    cache: Cache = None,
    device: Device = "auto",
    threads: Annotated[int, Option(min=1)] = 1,
    shard: Annotated[tuple[int, int], Option(help="Its number from 0, and how many.")] = (0, 1),
) -> None:
    """Run one job of the workflow. `snakemake -p` prints these commands, ready to paste."""
    logging.getLogger("acnegrade").setLevel(logging.INFO)
    paths = json.loads(files)
    if not cache:  # among the results, where `forget` finds it if the job is killed
        (results := Path([*paths.values()][-1]).parent).mkdir(parents=True, exist_ok=True)
        cache = Path(context.with_resource(TemporaryDirectory(prefix=".partial-", dir=results)))
    runtime = replace(runtime_for(cache, device, threads), shard=shard)
    from pydantic import validate_call

    work = resolve_name(f"acnegrade.{function}")
    offered = {"job": json.loads(settings)["job"], "runtime": runtime}
    taken = {name: offered[name] for name in inspect.signature(work).parameters if name in offered}
    validate_call(work)(**taken, **paths)
