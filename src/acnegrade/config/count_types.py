"""The lesion types that a cohort is counted by, each with the classes that it gathers."""

from collections import Counter
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from acnegrade.config.fields import Text
from acnegrade.sheets.text import normalise_name

Groups = dict[str, tuple[str, ...]]


def count_column(lesion_type: str) -> str:
    """Its name in the tables that are written, and in those that are read."""
    return f"count_{lesion_type}"


def _as_groups(given: object) -> object:
    """In a plain list, each class is a type. One class needs no brackets."""
    if isinstance(given, list | tuple) and all(isinstance(name, str | int) for name in given):
        return dict.fromkeys(given, ())
    if isinstance(given, dict):
        return {
            n: [names] if isinstance(names, str | int) else names or ()
            for n, names in given.items()
        }
    return given or {}


def _distinct(groups: Groups) -> Groups:
    if len(groups) == 1:
        raise ValueError(
            "name two types or more. To count one kind of lesion alone, set `lesion_types`"
        )
    times = Counter(
        alias for name in groups for alias in set(map(normalise_name, [name, *groups[name]]))
    )
    if twice := [name for name in times if times[name] > 1]:
        raise ValueError(f"`{twice[0]}` belongs to two types")
    return dict(sorted(groups.items()))  # a job's settings are sorted on their way


CountTypes = Annotated[
    dict[Text, tuple[Text, ...]], BeforeValidator(_as_groups), AfterValidator(_distinct)
]
