"""Grades as people write them: a scale's names, Arabic or Roman numbers from 0 or 1, or both."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from acnegrade.errors import Remarks, UserError
from acnegrade.scale import Scale
from acnegrade.settings import shipped_scales
from acnegrade.text import encoding_hint, is_given, normalise_name, whole_number

ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")
PREFIX = r"(?:grade|level|iga|score) ?"
NUMBER = rf"(?P<number>(?:{PREFIX})?(?:\d+(?:\.0+)?|[ivx]+))"
NAME = r"(?P<name>[^\W\d]+(?: [^\W\d]+)*)"
BETWEEN = r"[-–\u2014=:,.|/()\[\] ]+"
NUMBER_AND_NAME = [
    re.compile(rf"[(\[]?{NUMBER}{BETWEEN}{NAME}[)\]]?"),
    re.compile(rf"{NAME}{BETWEEN}{NUMBER}[)\]]?"),
]


class GradeReader:
    """Reads the grades of one file. It sees them all first, so that one numbering holds for all."""

    def __init__(
        self, scale: Scale, first: int | None, texts: Iterable[str], path: Path, remarks: Remarks
    ) -> None:
        self._scale = scale
        own = [parse_grade_number(name) for name in scale.grades]
        self._named = {
            normalise_name(name): grade
            for grade, name in enumerate(scale.grades)
            if own[grade] is None
        }
        distinct = set(texts)
        written = [text for text in distinct if parse_grade_number(text) is not None]
        if first is None and any(number is not None for number in own):
            self._numbers: list[int | None] = own  # the scale's names are numbers themselves
            return
        start = next((n for n in (first, scale.first_number) if n is not None), None)
        if start is None:
            start = self._stated_start(distinct)
        if start is None:
            start = _only_start(written, len(own))
        self._numbers = [] if start is None else list(range(start, start + len(own)))
        if written and start is None:
            remarks.add(
                "problem",
                f"{path}: its grades are numbers, and {scale.grades[0]} could be 0 or 1. Set the "
                "cohort's `first_grade` (--first-grade) to the number that means it.",
            )
        elif written and first is None:
            key = ", ".join(map("{} is {}".format, self._numbers, scale.grades))
            remarks.add("notice", f"{path}: read its numbered grades so that {key}.")

    def is_given(self, text: str) -> bool:
        return is_given(text) or normalise_name(text) in self._named

    def read(self, text: str) -> int | None:
        """Return the grade, from 0, or None if there is none or the numbering is in doubt."""
        if normalise_name(text) in self._named or not is_given(text):
            return self._named.get(normalise_name(text))
        number = parse_grade_number(text)
        if number is None and (pair := number_and_name(text)):
            if pair[1] in self._named:
                return self._agreed(text, *pair)
            if not self._named:  # the scale has only numbers, which no name can contradict
                number = pair[0]
        if number is None:
            names = ", ".join(self._scale.grades)
            raise ValueError(f"the grade `{text}` is not one of {names}.{encoding_hint(text)}")
        if number in self._numbers:
            return self._numbers.index(number)
        possible = [n for n in self._numbers if n is not None] or range(len(self._scale.grades) + 1)
        if number not in possible:
            raise ValueError(f"the grade {text} is outside {possible[0]} to {possible[-1]}.")
        return None

    def _stated_start(self, texts: Iterable[str]) -> int | None:
        """Return the first grade's number, by most of the cells with a number and a name."""
        pairs = filter(None, map(number_and_name, texts))
        starts = [number - self._named[name] for number, name in pairs if name in self._named]
        return max((0, 1), key=starts.count) if {0, 1} & set(starts) else None

    def _agreed(self, text: str, number: int, name: str) -> int:
        grade = self._named[name]
        expected = self._numbers[grade] if self._numbers else f"{grade} or {grade + 1}"
        if number != expected:
            raise ValueError(
                f"the grade `{text}` contradicts the scale, on which {self._scale.grades[grade]} "
                f"is {expected}. Mend it, or set the cohort's `scale` (--scale) or `first_grade` "
                "(--first-grade)."
            )
        return grade


def grade_names(scales: Iterable[Scale]) -> set[str]:
    """Return the normalised names of all the scales' grades."""
    return {normalise_name(name) for scale in scales for name in scale.grades}


def grade_name(text: str) -> str:
    """Return a cell's normalised text, less the number of `2 - Mild`."""
    return pair[1] if (pair := number_and_name(text)) else normalise_name(text)


def require_scale(scale: Scale, texts: Iterable[str], column: str, table: Path) -> None:
    """Stop unless the table itself shows that its grades are on a bundle's scale."""
    given = {normalise_name(text) for text in texts if is_given(text)}
    if given <= grade_names([scale]):
        return
    shipped = shipped_scales()
    words = set(re.findall("[a-z]+", " ".join([normalise_name(column), *given])))
    for name, other in shipped.items():
        # Pillsbury's `Grade 2` would pass for the second grade of any scale.
        if name in words or given <= grade_names([other]):
            if other.grades == scale.grades:
                return
            raise UserError(
                f"{table}: its grades are on the scale {name}. {scale_advice(scale, name)}"
            )
    numbers = set(map(parse_grade_number, given))
    if numbers == {None} or any(map(number_and_name, given)):
        return
    first = (
        parse_grade_number(scale.grades[0]) if scale.first_number is None else scale.first_number
    )
    if first is None or not numbers >= {first, first + len(scale.grades) - 1}:
        names = (name for name, other in shipped.items() if other.grades == scale.grades)
        own = next(names, shlex.quote(",".join(scale.grades)))
        raise UserError(
            f"{table}: its grades are numbers, which do not tell their scale. If they are on the "
            f"bundle's, add --scale {own}. {scale_advice(scale)}"
        )


def scale_advice(scale: Scale, other: str = "'LOWEST,...,HIGHEST'") -> str:
    """Say what to do with a table whose grades are not on the bundle's scale."""
    return (
        f"The bundle grades as {', '.join(scale.grades)}. For another scale, first fit the bundle "
        "to some of your patients, with `acnegrade recalibrate BUNDLE TABLE --photos FOLDER "
        f"--scale {other} --out NEW`, and then evaluate NEW on the others. Or write your grades "
        "in the bundle's terms in a further column, and name it: --column grade=NAME."
    )


def _only_start(written: list[str], size: int) -> int | None:
    """Return the first grade's number, where only one fits."""
    numbers = set(map(parse_grade_number, written))
    from_one = size in numbers or (0 not in numbers and any(_bare(t) in ROMAN for t in written))
    return None if (0 in numbers) == from_one else int(from_one)


def parse_grade_number(text: str) -> int | None:
    bare = _bare(text)
    return ROMAN.index(bare) + 1 if bare in ROMAN else whole_number(bare)


def number_and_name(text: str) -> tuple[int, str] | None:
    """Split `2 - Mild` or `Mild (2)`, as forms and value labels have them."""
    if parse_grade_number(text) is not None:
        return None
    for form in NUMBER_AND_NAME:
        match = form.fullmatch(normalise_name(text))
        number = parse_grade_number(match["number"]) if match else None
        # `II - III` and `II or III` are two numbers.
        if match and number is not None and set(match["name"].split()).isdisjoint(ROMAN):
            return number, match["name"]
    return None


def _bare(text: str) -> str:
    return re.sub(f"^{PREFIX}", "", normalise_name(text))
