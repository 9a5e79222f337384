"""Grading scales."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator


class Scale(BaseModel):
    """Ordered grade names and, where the scale counts lesions, each grade's highest count."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    grades: tuple[str, ...] = Field(min_length=2)
    count_limits: tuple[NonNegativeInt, ...] | None = None
    first_number: Literal[0, 1] | None = None  # where the scale itself numbers its grades

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({name.casefold() for name in self.grades}) < len(self.grades):
            raise ValueError("two grades have the same name")
        limits = self.count_limits
        if limits is not None and (
            len(limits) != len(self.grades) - 1 or any(a >= b for a, b in pairwise(limits))
        ):
            raise ValueError("count_limits needs a rising number for each grade but the last")
        return self

    def grade_of(self, count: int) -> int:
        assert self.count_limits is not None
        return bisect_left(self.count_limits, count)

    def mapped_to(self, other: "Scale", mapping: Mapping[str, str]) -> tuple[int, ...]:
        """Each grade's place on another scale. Scales with the same names need no `mapping`."""
        if not mapping and self.grades == other.grades:
            return tuple(range(len(self.grades)))
        places = {name.casefold(): place for place, name in enumerate(other.grades)}
        given = {ours.casefold(): places.get(theirs.casefold()) for ours, theirs in mapping.items()}
        mapped = tuple(p for name in self.grades if (p := given.get(name.casefold())) is not None)
        if not len(mapped) == len(mapping) == len(self.grades):
            raise ValueError(
                f"give each of {', '.join(self.grades)} one of {', '.join(other.grades)}, "
                f"as in {{{self.grades[0]}: {other.grades[0]}, ...}}."
            )
        if list(mapped) != sorted(mapped):
            raise ValueError("a higher grade is mapped below a lower one.")
        return mapped

    def prior(self, count: int, smoothing: float) -> list[float]:
        """The grade that a count implies, as a smoothed distribution."""
        probabilities = [smoothing / len(self.grades)] * len(self.grades)
        probabilities[self.grade_of(count)] += 1 - smoothing
        return probabilities


def worst_view(probabilities: Iterable[Iterable[float]]) -> int:
    """The place of the view that stands for its visit: a visit has its views' highest grade, for
    models as for clinicians. Among views of that grade, it is the one that leans highest."""
    views = [list(view) for view in probabilities]
    ranks = [(v.index(max(v)), sum(grade * p for grade, p in enumerate(v))) for v in views]
    return ranks.index(max(ranks))


def first_severe(grades: int) -> int:
    """The lowest grade that needs a clinician: a scale's two highest do, but never its lowest."""
    return max(1, grades - 2)
