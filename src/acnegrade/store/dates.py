"""A table's column of dates, which may be open to more than one reading."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta

from acnegrade.errors import UserError
from acnegrade.text import plain

DateReading = dict[str, datetime]  # one way to read the texts

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
SAS_COLON = r"(?<=[a-z]{3}\d\d):|(?<=[a-z]{3}\d{4}):"  # as in 13JAN2026:09:30:00
TIME = re.compile(
    rf"(?:[t ,]+|{SAS_COLON})(\d\d?):(\d\d)(?::(\d\d))?(?:[.,]\d+)? ?([ap]m)? ?"
    r"(?:z|utc|[+-][\d:]+)?$",
    re.IGNORECASE,
)
# SDTM may give the hour alone, and SAS has ISO 8601 without its separators.
SHORT_ISO = re.compile(r"(\d{4}-\d\d-\d\d|\d{8})T\d\d(\d\d){0,2}")
FILLER = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|\bof\b|\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*")
CODES = {"YYYY": "%Y", "YY": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"}
CODES |= {"DD": "%d", "D": "%d", "HH": "%H", "SS": "%S"}
EXCEL_DAY_0 = datetime(1899, 12, 30)
YEARS_AHEAD = 10


def date_readings(texts: Collection[str], stated: str | None = None) -> list[DateReading]:
    """Return the different ways to read as many of the texts as can be: day or month first."""
    found = [
        {text: date for text in texts if (date := _date(text, day_first, stated))}
        for day_first in (True, False)
    ]
    most = max(map(len, found))
    fullest = [reading for reading in found if len(reading) == most]
    return fullest[:1] if fullest[0] == fullest[-1] else fullest


def without_time(text: str) -> str:
    return short[1] if (short := SHORT_ISO.fullmatch(text)) else TIME.sub("", text)


def strptime_format(stated: str) -> str:
    """Translate `DD/MM/YYYY` and the like. After the hour, MM is the minute."""
    day, hour, rest = stated.upper().partition("HH")
    spelled_out = day + hour + rest.replace("MM", "%i", 1)
    coded = re.sub("|".join(CODES), lambda code: CODES[code[0]], spelled_out).replace("%i", "%M")
    form, sample = stated if "%" in stated else coded, datetime(2001, 2, 3)
    with suppress(ValueError, re.error):
        if datetime.strptime(sample.strftime(form), form) == sample:
            return form
    raise UserError(f"`{stated}` is no date format. Write it like DD/MM/YYYY, or like %d/%m/%Y.")


def _date(text: str, day_first: bool, form: str | None) -> datetime | None:
    clock = TIME.search(even := plain(text))
    day = without_time(even)
    with suppress(ValueError):
        if form:
            return _parsed(text, form)
        if SHORT_ISO.fullmatch(text):
            return datetime.fromisoformat(text)
    with suppress(ValueError):
        # A workbook's own dates arrive year first, whatever its cells show.
        is_stated = form and not re.fullmatch(r"\d{4}-\d\d-\d\d", day)
        date = _parsed(day, form or "") if is_stated else _day(day, day_first)
        if not clock:
            return date
        hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
        return date.replace(hour=hour, minute=int(clock[2]), second=int(clock[3] or 0))
    return None


def _day(text: str, day_first: bool) -> datetime:
    if re.fullmatch(r"[345]\d{4}(\.\d+)?", text):  # a date whose cell lost its format
        return EXCEL_DAY_0 + timedelta(float(text))
    text = re.sub(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1 \2 \3", text)
    first, second, third = re.findall(r"\d{1,5}|[^\W\d]+", FILLER.sub("", text))
    if first.isdecimal() and len(first) == 4:
        year, month, day = first, second, third
    elif first.isdecimal() and (day_first or not second.isdecimal()):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    if len(year) not in (2, 4):
        raise ValueError(f"{year} is no year")
    number = int(month) if month.isdecimal() else MONTHS.index(month[:3]) + 1
    return datetime(int(year) if len(year) == 4 else _full_year(int(year)), number, int(day))


def _parsed(text: str, form: str) -> datetime:
    date = datetime.strptime(text, form)
    return date.replace(year=_full_year(date.year % 100)) if "%y" in form else date


def _full_year(two_digits: int) -> int:
    """Return the latest year that ends in these digits, and for which a visit may be planned."""
    latest = datetime.now().year + YEARS_AHEAD
    return latest - (latest - two_digits) % 100
