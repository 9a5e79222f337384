"""What users are told about their input: errors, remarks, and the rows that these are about."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from textwrap import shorten

PREFIX = "acnegrade stopped: "
NOTICE = "For research. Not a diagnosis."


class UserError(Exception):
    """A fault in the input or the set-up. It is shown as its message, with no traceback."""


@dataclass(frozen=True, slots=True)
class Place:
    """A file or one of its rows. It prints as messages name it: `visits.csv, row 5`."""

    source: str  # the file, and its worksheet where it has several
    row: int | None = None  # from 1
    unit: str = "row"  # a text file has lines

    def __str__(self) -> str:
        return self.source if self.row is None else f"{self.source}, {self.unit} {self.row}"


def rows_named(places: Iterable[Place]) -> str:
    """Name several rows at once, as in `visits.csv, rows 2, 5`."""
    by_source: dict[str, set[int]] = {}
    for place in places:
        by_source.setdefault(place.source, set()).add(place.row or 0)
    return " and ".join(
        f"{source}, row{'s' * (len(rows) > 1)} {some(list(map(str, sorted(rows))), most=12)}"
        for source, rows in by_source.items()
    )


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def raise_all(problems: Sequence[str], most: int = 20, rest: str = "") -> None:
    """Raise one error that lists the problems, if there are any."""
    if len(problems) == 1:
        raise UserError(problems[0])
    if problems:
        lines = [f"{len(problems)} problems:", *problems[:most]]
        if len(problems) > most:
            lines.append(f"... and {len(problems) - most} more{rest and f'; {rest}'}.")
        raise UserError("\n  ".join(lines))


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in one of our messages."""
    line = str(error).strip().partition("\n")[0]
    return shorten(line, 200, placeholder=" ...") or type(error).__name__
