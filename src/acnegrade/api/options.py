"""The options that several commands share, and how their values are read."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from acnegrade import runtime, schema
from acnegrade.cohorts.labelled_table import Condition
from acnegrade.cohorts.timeline import Timing
from acnegrade.errors import UserError
from acnegrade.progress import Progress
from acnegrade.store.output_folder import refuse_inside_bundle
from acnegrade.text import plain

BundleFolder = Annotated[Path, Argument(help="The folder of a bundle.")]
OneFold = Annotated[int | None, Option(help="Use one fold's model, and not the ensemble.")]
CacheFolder = Annotated[
    Path | None,
    Option(envvar="ACNEGRADE_CACHE", help="A cache to use. Without one, all is computed."),
]
ConfigFiles = Annotated[list[Path] | None, Option(help="Your settings, as for Snakemake.")]
ColumnPairs = Annotated[
    list[str] | None,
    Option(
        "--column",
        help="Your name for a column, as in subject='Patient ID'. Repeat image for views.",
    ),
]
Device = Annotated[runtime.DeviceName, Option(envvar="ACNEGRADE_DEVICE", help="Where to compute.")]
FirstGrade = Annotated[
    int | None, Option(min=0, max=1, help="The number that means the lowest grade.")
]
AsJson = Annotated[bool, Option("--json", help="Print every figure as JSON, unrounded.")]
ScaleName = Annotated[
    str | None,
    Option(help="hayashi, pillsbury, iga, or your grades, rising, with commas between."),
]
Where = Annotated[
    list[str] | None,
    Option(help="Use only the table's rows with site=Leeds, or with site!=Leeds. Repeat it."),
]
RealValues = Annotated[
    list[float] | None,
    Option(help='A number such as 999 that is real, and no code for "missing". Repeat it.'),
]
VisitOrder = Annotated[
    str | None, Option(help="The visits' names in their order, with commas between.")
]
DateFormat = Annotated[str | None, Option(help="How the dates are written, as in DD/MM/YYYY.")]
Windows = Annotated[
    list[str] | None,
    Option(help="Days to each side of every visit, or one's days as 'Week 12=71-98'. Repeat it."),
]
Baseline = Annotated[str | None, Option(help="The name of the visit that changes start from.")]


class OptionError(BadParameter, UserError):
    """A faulty option, which a command shows with its usage."""


def start_runtime(
    cache: Path | None, device: runtime.DeviceName = "auto", bar: bool = False
) -> runtime.Runtime:
    """Prepare this process to compute, and to show its progress as lines or as a `bar`. Without a
    cache, a command keeps its values in memory or in its output folder."""
    if cache:
        refuse_inside_bundle(cache)
    runtime.keep_freed_memory()
    Progress.style = "bar" if bar else "lines"
    return runtime.Runtime(cache or Path(os.devnull), device, runtime.limit_threads())


def parse_conditions(pairs: list[str] | None) -> list[Condition]:
    found = []
    for pair in pairs or ():
        column, equals, value = pair.partition("=")
        if not (equals and column.strip("! ")):
            advice = f"write `{pair}` as COLUMN=VALUE or as COLUMN!=VALUE."
            raise OptionError(advice, param_hint="--where")
        found.append(Condition(column.rstrip("! "), value.strip(), not column.endswith("!")))
    return found


def parse_columns(pairs: list[str] | None) -> schema.OwnNames:
    names: dict[schema.Column, tuple[str, ...]] = {}
    for pair in pairs or ():
        written, _, name = pair.partition("=")
        key = next((key for key in schema.COLUMNS if key == plain(written)), None)
        if key is None or not name.strip():
            advice = f"write `{pair}` as KEY=NAME, where KEY is one of {', '.join(schema.COLUMNS)}."
            raise OptionError(advice, param_hint="--column")
        names[key] = (*names.get(key, ()), name.strip())
    try:
        return schema.Columns.from_names(names).declared
    except ValueError as error:
        raise OptionError(f"{error}.", param_hint="--column") from error


def parse_timing(
    visits: str | None,
    date_format: str | None,
    baseline: str | None,
    windows: list[str] | None = None,
) -> Timing:
    order = [name.strip() for name in (visits or "").split(",") if name.strip()]
    return Timing(order, date_format, baseline, windows or ())
