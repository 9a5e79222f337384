"""Options that the commands share.

Each command imports its code when it is called: threads must be limited first, and a light stage
should not wait for torch.
"""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from acnegrade.runtime import Runtime, keep_freed_memory, limit_threads

Input = Annotated[Path, typer.Option(exists=True)]
Inputs = Annotated[list[Path], typer.Argument(exists=True)]
MaybeInput = Annotated[Path | None, typer.Option(exists=True)]
ManyInputs = Annotated[list[Path], typer.Option(exists=True)]
MaybeInputs = Annotated[list[Path] | None, typer.Option(exists=True)]
Output = Annotated[Path, typer.Option()]
Json = Annotated[str, typer.Option(help="The rule's settings, as JSON.")]
Cache = Annotated[
    Path | None,
    typer.Option(envvar="ACNEGRADE_CACHE", help="A cache to use. Without one, all is computed."),
]
ConfigFiles = Annotated[list[Path] | None, typer.Option(help="Your settings, as for Snakemake.")]


def stage_options(
    context: typer.Context,
    cache: Cache = None,
    device: Annotated[
        str, typer.Option(envvar="ACNEGRADE_DEVICE", help="auto, cpu or cuda.")
    ] = "auto",
    threads: Annotated[int, typer.Option(min=1)] = 1,
) -> None:
    """Run one job of the workflow. `snakemake -p` prints these commands, ready to paste."""
    if device not in ("auto", "cpu", "cuda"):
        raise typer.BadParameter("--device is auto, cpu or cuda.")
    logging.getLogger("acnegrade").setLevel(logging.INFO)
    context.obj = runtime_for(context, cache, device, threads)


def runtime_for(
    context: typer.Context, cache: Path | None, device: str = "auto", threads: int = 8
) -> Runtime:
    keep_freed_memory()
    cache = cache or Path(context.with_resource(TemporaryDirectory()))
    return Runtime(cache, device, limit_threads(threads))
