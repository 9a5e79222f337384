"""What rules share: lists of inputs spelled out for a command, and growing memory."""

import shlex
from collections.abc import Callable, Iterable


def memory(megabytes: int) -> Callable[[object, int], int]:
    """Twice as much on each retry."""
    return lambda _, attempt: megabytes << (attempt - 1)


def each(option: str, paths: Iterable[object]) -> str:
    """`--option path` for each path, and nothing for none."""
    return shlex.join(word for path in paths for word in (f"--{option}", str(path)))
