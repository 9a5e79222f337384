"""Grades as people write them: a scale's names, numbers from 0 or 1, or Roman numerals."""

import re
from collections.abc import Iterable
from pathlib import Path

from acnegrade.cohorts.listing import Remarks
from acnegrade.scale import Scale
from acnegrade.sheets.text import is_given, spelled, whole_number

ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")


class GradeReader:
    """Reads the grades of one file. It sees them all first, to learn how they are numbered."""

    def __init__(
        self, scale: Scale, first: int | None, texts: Iterable[str], path: Path, remarks: Remarks
    ) -> None:
        self._scale = scale
        self._names = [spelled(name) for name in scale.grades]
        numbers = {self._number(text) for text in set(texts) if self._named(text) is None} - {None}
        self._first = scale.first_number if first is None else first
        lowest, size = scale.grades[0], len(scale.grades)
        if self._first is None and (0 in numbers) != (size in numbers):
            self._first = 0 if 0 in numbers else 1
        if numbers and self._first is None:
            remarks.problems.append(
                f"{path}: its grades are numbers, and {lowest} could be 0 or 1. Set the cohort's "
                "`first_grade` (--first-grade) to the number that means it."
            )
        elif numbers and self._first is not None and first is None:
            key = ", ".join(f"{n} is {name}" for n, name in enumerate(scale.grades, self._first))
            remarks.notices.append(f"{path}: read its numbered grades so that {key}.")

    def is_given(self, text: str) -> bool:
        return is_given(text) or self._named(text) is not None

    def read(self, text: str) -> int | None:
        """The grade, from 0. None if there is none, or if the numbering is in doubt."""
        if (named := self._named(text)) is not None or not is_given(text):
            return named
        number = self._number(text)
        if number is None:
            raise ValueError(f"the grade `{text}` is not one of {', '.join(self._scale.grades)}.")
        low = self._first or 0
        high = (1 if self._first is None else low) + len(self._names) - 1
        if not low <= number <= high:
            raise ValueError(f"the grade {text} is outside {low} to {high}.")
        return None if self._first is None else number - low

    def _named(self, text: str) -> int | None:
        number = whole_number(text)
        name = spelled(text) if number is None else str(number)
        for names, word in [(self._names, name), (ROMAN[: len(self._names)], _bare(name))]:
            if word in names and (names is self._names or self._scale.first_number != 0):
                return names.index(word)
        return None

    def _number(self, text: str) -> int | None:
        return whole_number(_bare(spelled(text)))


def _bare(name: str) -> str:
    return re.sub(r"^(grade|level) ?", "", name)
