"""The options that say when a table's visits were, for `grade` and `endpoints`."""

from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

if TYPE_CHECKING:
    from acnegrade.treatment.timeline import Timing

VisitOrder = Annotated[
    str | None, Option(help="The visits' names in their order, with commas between.")
]
DateFormat = Annotated[str | None, Option(help="How the dates are written, as in DD/MM/YYYY.")]
Baseline = Annotated[str | None, Option(help="The name of the visit that changes start from.")]


def timing(visits: str | None, date_format: str | None, baseline: str | None) -> "Timing":
    from acnegrade.treatment.timeline import Timing

    order = [name.strip() for name in (visits or "").split(",") if name.strip()]
    return Timing(order, date_format, baseline)


def without_date(pairs: list[str]) -> tuple[list[str], str | None]:
    """The other values of --column, and the name that `date=NAME` gives."""
    dates = [pair for pair in pairs if pair.partition("=")[0].strip().lower() == "date"]
    if len(dates) > 1:
        raise BadParameter("`date` is given twice.", param_hint="--column")
    name = dates[0].partition("=")[2].strip() if dates else None
    return [pair for pair in pairs if pair not in dates], name
