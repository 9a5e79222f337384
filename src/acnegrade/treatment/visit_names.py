"""What a visit's name says about when it was: `Screening`, `Baseline`, `Week 12`, `V3`."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from acnegrade.sheets.text import normalise_name

BEFORE, BASELINE, DURING, LAST = range(4)
STAGES = {
    BEFORE: r"\b(screen(ing)?|run in|wash ?out)\b",
    BASELINE: r"\b(base ?line|bl)\b|^(pre|before)( ?(treatment|test))?$|^(initial|start)( visit)?$",
    LAST: r"^(final|last|exit)( visit)?$|^(end( of study)?|eos)$",
}
LATER = r"(post|after)( ?(treatment|test))?|follow ?up|end of treatment|eot"
DAYS = {"d": 1, "w": 7, "m": 30.4375, "y": 365.25}
LEAST_DATE = 10_000  # as a spreadsheet numbers its days
UNIT = r"(?P<unit>d(ays?)?|w(ee)?ks?|w|m(onths?|o)?|y(ears?|r)?)"
NUMBER = r"(?P<number>[-−]?\d+([.,]\d+)?)"
SPANS = [re.compile(rf"\b{UNIT}\.? ?{NUMBER}\b"), re.compile(rf"(?<!\w){NUMBER} ?{UNIT}\b")]


class Moment(NamedTuple):
    stage: int
    number: float = 0
    series: str = ""  # only the numbers of one series can be compared


@cache
def parse_moment(name: str) -> Moment | None:
    text = normalise_name(unicodedata.normalize("NFKC", name))
    numbers = re.findall(r"\d+(?:\.\d+)?", text)
    for stage, words in STAGES.items():
        if re.search(words, text):
            return Moment(stage, float(numbers[0]) if numbers and stage == BEFORE else 0)
    if span := SPANS[0].search(text) or SPANS[1].search(text):
        number = float(span["number"].replace(",", ".").replace("−", "-"))
        days = number * DAYS[span["unit"][0]]
        return Moment(DURING if days > 0 else BEFORE, days, "days") if days else Moment(BASELINE)
    series = re.sub(r"^v(isit)?$", "", re.sub(r"[\d\W]+", "", text))
    # A visit that a table does not name is called after its row, which says nothing of time.
    if len(numbers) == 1 and series != "row" and float(numbers[0]) < LEAST_DATE:
        return Moment(DURING, float(numbers[0]) * (-1 if text[0] in "-−" else 1), series)
    return Moment(DURING, series=text) if re.fullmatch(LATER, text) else None


def parse_stage(name: str) -> int | None:
    return moment.stage if (moment := parse_moment(name)) else None


def is_on_treatment(name: str) -> bool:
    """Whether it cannot be a baseline, as `Visit 1`, `Day 1` and `Week 1` can."""
    stage, number, series = parse_moment(name) or Moment(BASELINE)
    is_late = number > DAYS["w"] if series == "days" else re.fullmatch(LATER, series)
    return stage == LAST or (stage == DURING and bool(is_late))


def places_by_name(names: Iterable[str]) -> dict[str, int] | None:
    """Each name's place in time, which `Week 4` and `Day 28` share. None if one is in doubt."""
    moments = {name: parse_moment(name) for name in names}
    known = sorted(set(filter(None, moments.values())))
    kinds = {(moment.stage, moment.series) for moment in known}
    if None in moments.values() or len(kinds) > len({stage for stage, _ in kinds}):
        return None
    places = {moment: place for place, moment in enumerate(known)}
    return {name: places[moment] for name, moment in moments.items() if moment}
