"""Options that the commands share.

Each command imports its code when it is called: threads must be limited first, and a light stage
should not wait for torch.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from acnegrade.progress import Progress
from acnegrade.runtime import DEVICES, Runtime, keep_freed_memory, limit_threads
from acnegrade.store.output_folder import refuse_inside_bundle

if TYPE_CHECKING:
    from acnegrade.config.columns import OwnNames
    from acnegrade.sheets.selection import Condition

Cache = Annotated[
    Path | None,
    typer.Option(envvar="ACNEGRADE_CACHE", help="A cache to use. Without one, all is computed."),
]
ConfigFiles = Annotated[list[Path] | None, typer.Option(help="Your settings, as for Snakemake.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        help="Your name for a column, as in subject='Patient ID'. Repeat image for views."
    ),
]
Device = Annotated[str, typer.Option(envvar="ACNEGRADE_DEVICE", help="auto, cpu, cuda or mps.")]
FirstGrade = Annotated[
    int | None, typer.Option(min=0, max=1, help="The number that means the lowest grade.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print every figure as JSON, unrounded.")]
ScaleName = Annotated[
    str | None,
    typer.Option(help="hayashi, pillsbury, iga, or your grades, rising, with commas between."),
]
Where = Annotated[
    list[str] | None,
    typer.Option(help="Use only the table's rows with site=Leeds, or with site!=Leeds. Repeat it."),
]


def conditions(pairs: list[str] | None) -> "list[Condition]":
    from acnegrade.sheets.selection import Condition

    found = []
    for pair in pairs or ():
        column, equals, value = pair.partition("=")
        if not (equals and column.strip("! ")):
            advice = f"write `{pair}` as COLUMN=VALUE or as COLUMN!=VALUE."
            raise typer.BadParameter(advice, param_hint="--where")
        found.append(Condition(column.rstrip("! "), value.strip(), not column.endswith("!")))
    return found


def column_names(pairs: list[str] | None) -> "OwnNames":
    from acnegrade.config.columns import COLUMNS, Column, Columns
    from acnegrade.sheets.text import plain

    names: dict[Column, tuple[str, ...]] = {}
    for pair in pairs or ():
        written, _, name = pair.partition("=")
        key = next((key for key in COLUMNS if key == plain(written)), None)
        if key is None or not name.strip():
            advice = f"write `{pair}` as KEY=NAME, where KEY is one of {', '.join(COLUMNS)}."
            raise typer.BadParameter(advice, param_hint="--column")
        names[key] = (*names.get(key, ()), name.strip())
    try:
        return Columns.from_names(names).declared
    except ValueError as error:
        raise typer.BadParameter(f"{error}.", param_hint="--column") from error


def runtime_for(cache: Path | None, device: str = "auto", threads: int = 8) -> Runtime:
    """Without a cache, a command keeps its values in memory or in its output folder."""
    if device not in DEVICES:
        raise typer.BadParameter("it is auto, cpu, cuda or mps.", param_hint="--device")
    if cache:
        refuse_inside_bundle(cache)
    keep_freed_memory()
    Progress.style = "lines"
    return Runtime(cache or Path(os.devnull), device, limit_threads(threads))
