"""Grading scales."""

from bisect import bisect_left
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

    def prior(self, count: int, smoothing: float) -> list[float]:
        """The grade that a count implies, as a smoothed distribution."""
        probabilities = [smoothing / len(self.grades)] * len(self.grades)
        probabilities[self.grade_of(count)] += 1 - smoothing
        return probabilities
