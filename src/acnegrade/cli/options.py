"""What holds for every command's options, and the options that several share."""

import os
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import BadParameter, Option
from typer.core import TyperCommand, TyperOption

from acnegrade.progress import Progress
from acnegrade.runtime import DEVICES, Runtime, keep_freed_memory, limit_threads
from acnegrade.store.output_folder import refuse_inside_bundle

if TYPE_CHECKING:
    from acnegrade.longitudinal.timeline import Timing
    from acnegrade.schema import OwnNames
    from acnegrade.store.sheet import Condition


# MERGED cli.command: What holds for every command's options.


class Command(TyperCommand):
    """It refuses two values for an option that takes one. Typer would let the last one win."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        probe = copy(self)
        probe.params = list(map(copy, self.params))
        options = (param for param in probe.params if isinstance(param, TyperOption))
        single = [option for option in options if not (option.multiple or option.is_flag)]
        for option in single:
            option.multiple = True
        given = probe.make_parser(ctx).parse_args(list(args))[0]
        for option in single:
            values = given.get(str(option.name))
            if isinstance(values, list) and len(set(values)) > 1:
                advice = f"it is given as {' and as '.join(map(str, values))}. Give it once."
                raise BadParameter(advice, ctx, option)
        return super().parse_args(ctx, args)


# MERGED cli.options: Options that the commands share.
# MERGED
# MERGED Each command imports its code when it is called: threads must be limited first, and a light stage
# MERGED should not wait for torch.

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
    from acnegrade.store.sheet import Condition

    found = []
    for pair in pairs or ():
        column, equals, value = pair.partition("=")
        if not (equals and column.strip("! ")):
            advice = f"write `{pair}` as COLUMN=VALUE or as COLUMN!=VALUE."
            raise typer.BadParameter(advice, param_hint="--where")
        found.append(Condition(column.rstrip("! "), value.strip(), not column.endswith("!")))
    return found


def column_names(pairs: list[str] | None) -> "OwnNames":
    from acnegrade.schema import COLUMNS, Column, Columns
    from acnegrade.text import plain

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


# MERGED cli.timing: The options that say when a table's visits were, for `grade` and `endpoints`.

VisitOrder = Annotated[
    str | None, Option(help="The visits' names in their order, with commas between.")
]
DateFormat = Annotated[str | None, Option(help="How the dates are written, as in DD/MM/YYYY.")]
Baseline = Annotated[str | None, Option(help="The name of the visit that changes start from.")]


def timing(visits: str | None, date_format: str | None, baseline: str | None) -> "Timing":
    from acnegrade.longitudinal.timeline import Timing

    order = [name.strip() for name in (visits or "").split(",") if name.strip()]
    return Timing(order, date_format, baseline)


def without_date(pairs: list[str]) -> tuple[list[str], str | None]:
    """The other values of --column, and the name that `date=NAME` gives."""
    dates = [pair for pair in pairs if pair.partition("=")[0].strip().lower() == "date"]
    if len(dates) > 1:
        raise BadParameter("`date` is given twice.", param_hint="--column")
    name = dates[0].partition("=")[2].strip() if dates else None
    return [pair for pair in pairs if pair not in dates], name
