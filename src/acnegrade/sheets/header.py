"""A table's header among its first rows. It takes one row, or two."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from acnegrade.sheets.text import normalise_name


@dataclass(frozen=True)
class Header:
    names: list[str]
    rows: range  # from 0
    named: int  # how many of the wanted names it has


def find_header(top: Sequence[list[str]], wanted: set[str]) -> Header:
    """The first row that has most of the wanted names, and failing that the widest."""
    singles = (Header(row, range(n, n + 1), _named(row, wanted)) for n, row in enumerate(top))
    best = max(singles, key=rank, default=Header([], range(0), 0))
    start = best.rows.start
    for first in (start, start - 1):
        if 0 <= first < len(top) - 1 and any(top[first]):
            pairs = list(zip_longest(top[first], top[first + 1], fillvalue=""))
            names = _joined(pairs, wanted)
            both = Header(names, range(first, first + 2), _named(names, wanted))
            if both.named > best.named and _fit_together(pairs, names, wanted):
                return both
            if first == start and best.named and _has_subheadings(pairs, wanted):
                return both
    return best


def rank(header: Header) -> tuple[int, int]:
    return header.named, 0 if header.named else sum(map(bool, header.names))


def _named(names: list[str], wanted: set[str]) -> int:
    return len(wanted & {normalise_name(name) for name in names if name})


def _joined(pairs: list[tuple[str, str]], wanted: set[str]) -> list[str]:
    """A column is called by its lower cell, by both, or by an upper one that it has to itself."""
    groups: list[str] = []  # a heading spans to the next
    for upper, _ in pairs:
        groups.append(upper or (groups[-1] if groups else ""))
    lowers = Counter(lower for _, lower in pairs)
    sizes = Counter(group for group, pair in zip(groups, pairs, strict=True) if any(pair))
    names = []
    for group, (upper, lower) in zip(groups, pairs, strict=True):
        if lower in ("", upper):
            names.append(upper)
            continue
        both = f"{group} {lower}".strip()
        choices = [both, lower, upper if sizes[group] == 1 else ""]
        usual = lower if lowers[lower] == 1 else both
        names.append(next((name for name in choices if normalise_name(name) in wanted), usual))
    return names


def _fit_together(pairs: list[tuple[str, str]], names: list[str], wanted: set[str]) -> bool:
    """A title or a row of data may hold a wanted name by chance. In a header of two rows, a name
    has the height of both, or is made of both."""
    return any(
        normalise_name(name) in wanted and (lower in ("", upper) or name not in (upper, lower))
        for (upper, lower), name in zip(pairs, names, strict=True)
    )


def _has_subheadings(pairs: list[tuple[str, str]], wanted: set[str]) -> bool:
    """Whether the lower row has nothing new under the wanted names, and divides other columns."""
    under = [(upper, lower) for upper, lower in pairs if normalise_name(upper) in wanted]
    divides = any(lower and not upper for upper, lower in pairs[1:])
    is_merged = all(upper == lower for upper, lower in under) and len(under) > 1
    return is_merged or (divides and all(lower in ("", upper) for upper, lower in under))
