"""The error that users are meant to read, and the notice on every output."""

from collections.abc import Sequence
from textwrap import shorten

PREFIX = "acnegrade stopped: "
NOTICE = "For research. Not a diagnosis."


class UserError(Exception):
    """A fault in the input or the set-up. It is shown as its message, with no traceback."""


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
