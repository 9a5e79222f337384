"""How a table names a trial's arms, and whether they split the face."""

import re
from collections.abc import Hashable, Iterable
from itertools import combinations

from acnegrade.text import identifier, is_given, normalise_name, plain

ARMS = (
    *("arm", "trtp", "trt01p", "trta", "trt01a"),  # ADaM's planned arm comes before the actual
    r"(treatment|trt|tx|study|trial|randomi[sz](ed|ation)) ?(arm|group|grp)|armcd|allocation",
    r"((assigned|allocated|planned|randomi[sz]ed) )?(treatment|trt|tx|intervention)|treat",
    r"actarm|group|grp",
)
ARM = re.compile("|".join(ARMS))
NO_ARM = re.compile(r"screen(ing)? fail(ure|ed)?|scrnfail|not (assigned|randomi[sz]ed)|notassgn")


def is_arm(text: str) -> bool:
    return plain(text) == "none" or (is_given(text) and not NO_ARM.fullmatch(normalise_name(text)))


def arms_differ_by_side(allocations: Iterable[tuple[Hashable, str, str]]) -> bool:
    """Tell whether most faces have different arms on two sides, and none on both. A few would be
    slips. Each allocation is a face, a side and an arm."""
    arms: dict[Hashable, dict[str, set[str]]] = {}
    for face, side, arm in allocations:
        if side and is_arm(arm):
            arms.setdefault(face, {}).setdefault(plain(side), set()).add(plain(identifier(arm)))
    split = sum(any(a.isdisjoint(b) for a, b in combinations(s.values(), 2)) for s in arms.values())
    return 2 * split > len(arms)
