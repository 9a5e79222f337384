"""Spelling out a rule's lists of inputs for its command."""

import shlex
from collections.abc import Iterable


def each(option: str, paths: Iterable[object]) -> str:
    """`--option path` for each path, and nothing for none."""
    return shlex.join(word for path in paths for word in (f"--{option}", str(path)))
