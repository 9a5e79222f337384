"""Options that the stages share.

Each stage imports its code when it is called: threads must be limited first, and a light stage
should not wait for torch.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from acnegrade.runtime import Runtime, keep_freed_memory, limit_threads

Input = Annotated[Path, typer.Option(exists=True)]
Inputs = Annotated[list[Path], typer.Argument(exists=True)]
Output = Annotated[Path, typer.Option()]
Json = Annotated[str, typer.Option(help="The rule's settings, as JSON.")]


def stage_options(
    context: typer.Context,
    cache: Annotated[
        Path | None, typer.Option(envvar="ACNEGRADE_CACHE", help="Without one, all is computed.")
    ] = None,
    device: Annotated[
        str, typer.Option(envvar="ACNEGRADE_DEVICE", help="auto, cpu or cuda.")
    ] = "auto",
    threads: Annotated[int, typer.Option(min=1)] = 1,
) -> None:
    """Run one job of the workflow. `snakemake -p` prints these commands, ready to paste."""
    if device not in ("auto", "cpu", "cuda"):
        raise typer.BadParameter("--device is auto, cpu or cuda.")
    cache = cache or Path(context.with_resource(TemporaryDirectory()))
    keep_freed_memory()
    context.obj = Runtime(cache, device, limit_threads(threads))
