"""Which view each listed photo is a take of and, in a split-face trial, which side it shows."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from acnegrade.cohorts.arms import ARM, arms_differ_by_side
from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.photo_table import ListedPhoto
from acnegrade.text import is_given, normalise_name, plain

TAKE = re.compile(r"(?<=\w)[\W_]+(retake|repeat|retest|take)[\W_]*\d*\W*$", re.IGNORECASE)
SIDE = re.compile(r"\b(left|right|l|r)\b")


class ViewKey(NamedTuple):
    """Which of a visit's views is meant, so that it can be matched across visits."""

    name: str  # empty if the table names no view
    number: int = 0  # among the visit's photos with no name, each of which is a view of its own


def name_views(entries: Sequence[ListedPhoto]) -> list[ListedPhoto]:
    """Give all takes of a view one name. A `side` that tells photos apart is part of it."""
    is_sided = any(len({_side_cell(entry) for entry in rows}) > 1 for rows in by_visit(entries))
    spellings: dict[str, str] = {}

    def name(entry: ListedPhoto) -> str:
        view, side = TAKE.sub("", entry.view), _side_cell(entry)
        if is_sided and side != normalise_name(view) and not SIDE.search(normalise_name(view)):
            view = f"{side} {view}".strip()
        return spellings.setdefault(normalise_name(view), view)

    return [replace(entry, view=name(entry)) for entry in entries]


def by_visit(entries: Iterable[ListedPhoto]) -> list[list[ListedPhoto]]:
    return group_by((e for e in entries if e.subject), lambda entry: (entry.subject, entry.visit))


def by_view(entries: Iterable[ListedPhoto]) -> dict[ViewKey, list[ListedPhoto]]:
    """Return the takes of each of a visit's views, in the order of the table."""
    takes, unnamed = dict[ViewKey, list[ListedPhoto]](), count()
    for entry in entries:
        takes.setdefault(ViewKey(entry.view, 0 if entry.view else next(unnamed)), []).append(entry)
    return takes


def usual_views(visits: Mapping[str, Collection[ViewKey]], baseline: str | None) -> list[ViewKey]:
    """Return the views of a subject's baseline, and those of half of their visits."""
    times = Counter(view for views in visits.values() for view in views)
    first = visits.get(baseline, ()) if baseline is not None else ()
    return [view for view, n in times.items() if view in first or 2 * n >= len(visits)]


def is_split_face(entries: Sequence[ListedPhoto]) -> bool:
    """Tell whether most visits with several views have two of them in different arms."""
    rows = [e for own in by_visit(entries) if len({e.view for e in own}) > 1 for e in own]
    return any(
        arms_differ_by_side(((e.subject, e.visit), e.view, e.columns[name]) for e in rows)
        for name in (rows[0].columns if rows else ())
        if ARM.fullmatch(normalise_name(name))
    )


def side_of(entry: ListedPhoto) -> str:
    """Return the `left` of a view such as `left cheek`, or else its `side` or its whole name."""
    word = SIDE.search(normalise_name(entry.view))
    return word[0] if word else _side_cell(entry) or entry.view


def named_half(name: str) -> str | None:
    """Return `left` or `right` if a view's or a side's name has that word, or its letter."""
    word = SIDE.search(normalise_name(name))
    return word and {"l": "left", "r": "right"}[word[0][0]]


def mirror_images(
    entries: Sequence[ListedPhoto], seen: Mapping[Path, str | None]
) -> dict[Path, bool]:
    """Tell for each photo whether it is a mirror image, where the table shows that: its view names
    one side and the other is `seen`. Its visit's frontal views follow if all side views agree."""
    mirrored: dict[Path, bool] = {}
    for rows in by_visit(entries):
        named = {e.path: half for e in rows if (half := named_half(e.view)) and seen.get(e.path)}
        told = {path: half != seen[path] for path, half in named.items()}
        if len(answers := set(told.values())) == 1:
            mirrored |= dict.fromkeys((entry.path for entry in rows), answers.pop())
        mirrored |= told
    return mirrored


def _side_cell(entry: ListedPhoto) -> str:
    cells = (text for name, text in entry.columns.items() if plain(name) == "side")
    return normalise_name(next(filter(is_given, cells), ""))
