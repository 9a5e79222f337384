"""The order of each subject's visits, from their dates or names, and which is the baseline."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from acnegrade.errors import Place, Remarks, UserError, rows_named, some
from acnegrade.store.dates import DateReading, date_readings, strptime_format
from acnegrade.text import is_given, normalise_name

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
ORDER_REMEDY = "Add a column `date`, or state the order, as in --visits 'Baseline,Week 4,Week 12'."
FORMAT_REMEDY = "State how they are written, as in --date-format DD/MM/YYYY."


class Moment(NamedTuple):
    """What a name such as `Screening`, `Week 12` or `V3` says about when its visit was."""

    stage: int
    number: float = 0
    series: str = ""  # only the numbers of one series can be compared


class Timing(NamedTuple):
    """What the user has stated of the visits' order, dates and baseline."""

    order: Sequence[str] = ()
    date_format: str | None = None
    baseline: str | None = None


UNSTATED = Timing()


class VisitRow(NamedTuple):
    """Whose visit a table's row is, and when it was, as written."""

    where: Place
    subject: str
    visit: str
    date: str


@dataclass(frozen=True)
class Timeline:
    """One subject's visits."""

    visits: list[str]  # in time, unless there is a `doubt`
    dates: dict[str, datetime]  # those that are certain
    baseline: str | None
    doubt: str = ""  # why the order is not known
    fault: str = ""  # why there is no baseline


@dataclass(frozen=True)
class Calendar:
    """The timelines of all subjects."""

    timelines: dict[str, Timeline]
    places: dict[str, int] | None  # of the visits' names, where the subjects share a schedule


def build_calendar(rows: Sequence[VisitRow], timing: Timing, remarks: Remarks) -> Calendar:
    names = list(dict.fromkeys(row.visit for row in rows))
    rows, readings = _read_dates(rows, timing.date_format, remarks)
    stated = _stated_places(rows, timing.order) if timing.order else None
    by_subject: dict[str, dict[str, list[VisitRow]]] = {}
    for row in rows:
        by_subject.setdefault(row.subject, {}).setdefault(row.visit, []).append(row)
    orders = {name: _order(visits, readings, stated) for name, visits in by_subject.items()}
    whole = (order for order, doubt in orders.values() if len(order) == len(names) and not doubt)
    places = stated or _places_by_name(names) or {v: n for n, v in enumerate(next(whole, []))}
    places = places or _understood_places(rows)
    starts = _baseline_names(names, places, timing.baseline, remarks)
    timelines = {}
    for subject, visits in by_subject.items():
        order, doubt = orders[subject]
        baseline, fault = _baseline(visits, starts or order[:1], readings[0])
        if doubt and len(visits.keys() & starts) > 1:
            doubt = fault  # two baselines are why the order is not known
        dates = _dates(visits, readings[0])
        certain = {v: date for v, date in _dates(visits, readings[-1]).items() if dates[v] == date}
        timelines[subject] = Timeline(order, certain, None if doubt else baseline, doubt, fault)
    return Calendar(timelines, places or None)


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


def _stage(name: str) -> int | None:
    return moment.stage if (moment := parse_moment(name)) else None


def _is_on_treatment(name: str) -> bool:
    """Tell whether a visit cannot be a baseline, as `Visit 1`, `Day 1` and `Week 1` can."""
    stage, number, series = parse_moment(name) or Moment(BASELINE)
    is_late = number > DAYS["w"] if series == "days" else re.fullmatch(LATER, series)
    return stage == LAST or (stage == DURING and bool(is_late))


def _places_by_name(names: Iterable[str]) -> dict[str, int] | None:
    """Rank the names in time, with `Week 4` and `Day 28` level. None if one is in doubt."""
    moments = {name: parse_moment(name) for name in names}
    known = sorted(set(filter(None, moments.values())))
    kinds = {(moment.stage, moment.series) for moment in known}
    if None in moments.values() or len(kinds) > len({stage for stage, _ in kinds}):
        return None
    places = {moment: place for place, moment in enumerate(known)}
    return {name: places[moment] for name, moment in moments.items() if moment}


def _understood_places(rows: Sequence[VisitRow]) -> dict[str, int]:
    """A few visits such as `Early termination` leave the schedule of the others as it is."""
    understood = [row.visit for row in rows if _stage(row.visit) is not None]
    places = _places_by_name(understood) or {}
    return places if len(set(places.values())) > 1 and 2 * len(understood) > len(rows) else {}


def _baseline_names(
    names: Sequence[str], places: Mapping[str, int], stated: str | None, remarks: Remarks
) -> list[str]:
    """Return the names of the baseline, or none if it is each subject's own first visit."""
    if stated:
        if starts := [name for name in names if normalise_name(name) == normalise_name(stated)]:
            return starts
        raise UserError(f"--baseline names `{stated}`, which no row of the table has.")
    if starts := [name for name in names if _stage(name) == BASELINE]:
        return starts
    in_order = sorted(places, key=places.__getitem__)
    before = [name for name in in_order if _stage(name) == BEFORE]
    if not (later := [name for name in in_order if name not in before]):
        return []
    start = before[-1] if before and _is_on_treatment(later[0]) else later[0]
    if before or _is_on_treatment(start):
        remarks.add(
            "notice",
            f"No visit is called baseline, so `{start}` is taken for it. If it is another, name "
            "it with --baseline.",
        )
    return [name for name in in_order if places[name] == places[start]]


def _read_dates(
    rows: Sequence[VisitRow], stated: str | None, remarks: Remarks
) -> tuple[Sequence[VisitRow], list[DateReading]]:
    """Read the rows' dates in each way that fits. Where a row has none, its visit may be one."""
    form, by_name = stated and strptime_format(stated), not any(is_given(r.date) for r in rows)
    expected = rows if by_name and stated else [row for row in rows if is_given(row.date)]
    wheres = {row.where for row in expected}
    rows = [row if is_given(row.date) else row._replace(date=row.visit) for row in rows]
    readings = date_readings({row.date for row in rows if is_given(row.date)}, form)
    first, last = readings[0], readings[-1]
    both = first.keys() & last.keys()
    if unread := [row for row in rows if row.where in wheres and row.date not in both]:
        at, example = [row.where for row in unread], unread[0].date
        if stated:
            raise UserError(
                f"{rows_named(at)}: `{example}` is not a date of the form {stated}. Mend it, or "
                "--date-format."
            )
        notice = f"`{example}` is not a date like the others, and is not used. {FORMAT_REMEDY}"
        remarks.add("notice", notice, at=at)
    if ambiguous := [row for row in rows if first.get(row.date) != last.get(row.date)]:
        remarks.add(
            "notice",
            f"dates such as `{ambiguous[0].date}` are ambiguous, as the day or the month could "
            f"come first. {FORMAT_REMEDY}",
            at=[row.where for row in ambiguous],
        )
    return rows, [{text: reading[text] for text in both} for reading in readings]


def _stated_places(rows: Sequence[VisitRow], order: Sequence[str]) -> dict[str, int]:
    places = {normalise_name(name): place for place, name in enumerate(order)}
    if len(places) < len(order):
        raise UserError("--visits names a visit twice.")
    if others := [row for row in rows if normalise_name(row.visit) not in places]:
        names = some(list(dict.fromkeys(f"`{row.visit}`" for row in others)))
        raise UserError(
            f"{rows_named(row.where for row in others)}: --visits does not name {names}. Name "
            "every visit, or leave some out with --where."
        )
    found = {row.visit: places[normalise_name(row.visit)] for row in rows}
    if absent := [name for place, name in enumerate(order) if place not in found.values()]:
        raise UserError(f"--visits names `{absent[0]}`, which no row of the table has.")
    return found


def _dates(visits: Mapping[str, Sequence[VisitRow]], reading: DateReading) -> dict[str, datetime]:
    read = {v: [reading[r.date] for r in rows if r.date in reading] for v, rows in visits.items()}
    return {visit: min(dates) for visit, dates in read.items() if dates}


def _order(
    visits: Mapping[str, Sequence[VisitRow]],
    readings: Sequence[DateReading],
    stated: dict[str, int] | None,
) -> tuple[list[str], str]:
    """Return the visits in time or, with the reason why not, as in the table."""

    def sorted_by(keys: Mapping[str, Any] | None) -> list[str] | None:
        distinct = {keys[visit] for visit in visits if visit in keys} if keys else ()
        return (
            sorted(visits, key=keys.__getitem__) if keys and len(distinct) == len(visits) else None
        )

    by_name = sorted_by(stated or _places_by_name(visits))
    by_date = [sorted_by(_dates(visits, reading)) for reading in readings]
    if len(visits) == 1 or (by_name and (stated or by_name in by_date or not all(by_date))):
        return by_name or list(visits), ""
    if by_date[0] and by_date[0] == by_date[-1] and not by_name:
        return by_date[0], ""
    rows = [row for rows in visits.values() for row in rows]
    names = some([f"`{visit}`" for visit in visits])
    if by_name:
        why = f"the dates of {names} contradict their names. Mend them, or give --visits."
    else:
        why = (
            f"the order of {names} is not known. {FORMAT_REMEDY if any(by_date) else ORDER_REMEDY}"
        )
    return list(visits), f"{rows_named(row.where for row in rows)}: for {rows[0].subject}, {why}"


def _baseline(
    visits: Mapping[str, Sequence[VisitRow]], starts: Collection[str], reading: DateReading
) -> tuple[str | None, str]:
    """Return the visit whose name is among `starts`, or else why there is no single one."""
    rows = [row for visit in visits if visit in starts for row in visits[visit]]
    days = {reading[row.date].date() for row in rows if row.date in reading}
    if len({row.visit for row in rows}) > 1 or len(days) > 1:
        named = rows_named(row.where for row in rows)
        return None, f"{named}: {rows[0].subject} has two baselines. Rename or take out one."
    if rows:
        return rows[0].visit, ""
    rows = [row for rows in visits.values() for row in rows]
    named, start = rows_named(row.where for row in rows), next(iter(starts))
    return None, f"{named}: {rows[0].subject} has no baseline (`{start}`), and so no change."
