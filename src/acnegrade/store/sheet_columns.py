"""The ids and dates in a table's column, which may be open to more than one reading."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from acnegrade.errors import UserError, some
from acnegrade.store.sheet import Row
from acnegrade.text import identifier, is_given, plain

# MERGED sheets.ids: The subjects, visits or views in a column, and doubts about which of them are the same.

ROUNDED = re.compile(r"\d(?:[.,]\d{1,14})?e\+\d\d", re.IGNORECASE)
THOUSANDS = re.compile(r"\d{1,3}[.,](?!000)\d{3}")
# Cyrillic and Greek letters whose capitals look like Latin ones.
LATIN = str.maketrans("авекмнорстхαβεηικμνορτχ", "abekmhopctxabehikmnoptx")
CODE = re.compile(r"-\d+|9{3,}|unknown|missing|not known|unk|ni|nask|asku|navu|\?+")
DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?-(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")


def read_ids(rows: Sequence[Row], column: str) -> list[str | None]:
    """Each row's id. P01 and p01 are one, which keeps the spelling that came first."""
    # Beside 1,001, the id 1,000 is not 1.
    has_thousands = any(THOUSANDS.fullmatch(row[column]) for row in rows)
    spellings: dict[str, str] = {}
    ids = []
    for row in rows:
        text = row[column] if has_thousands else identifier(row[column])
        if ROUNDED.fullmatch(text):
            raise UserError(
                f"{row.where}: `{column}` is {text}, an id that a spreadsheet has rounded. "
                "Format the column as text, and fill it again from its source."
            )
        key = plain(unicodedata.normalize("NFKC", text))  # full-width digits are digits
        ids.append(spellings.setdefault(key, text) if is_given(row[column]) else None)
    return ids


def likeness(text: str) -> tuple[str, ...]:
    """What is left of an id without its punctuation, accents and leading zeros."""
    text = unicodedata.normalize("NFKD", text).casefold().translate(LATIN)
    text = re.sub(r"[\u0300-\u036f]|(?<=\d)[.,' ](?=\d{3}\b)", "", text)
    text = re.sub(r"(?<=\d)o|o(?=\d)", "0", re.sub(r"(?<=\d)l", "1", text))
    return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]", text))


def doubts_about(subjects: Sequence[str | None]) -> Iterator[str]:
    """One person may have two ids, or several people one."""
    rows = Counter(filter(None, subjects))
    if padded := sorted(name for name in rows if name[0] == "0" and name.lstrip("0") in rows):
        yield (
            f"the subjects {some(padded)} also appear without their leading zeros, and count as "
            "other people there."
        )
    groups: dict[tuple[str, ...], list[str]] = {}
    for name in sorted(rows.keys() - padded):
        groups.setdefault(likeness(name), []).append(name)
    alike = [group for group in groups.values() if len(group) > 1]
    alike += [
        [*groups[key[-1:]], *group]
        for key, group in groups.items()
        if len(key) > 1 and key[-1:] in groups and "".join(key[:-1]).isalpha()
    ]
    if alike:
        pairs = [" and ".join(f"`{name}`" for name in group[:3]) for group in alike]
        yield (
            f"the subjects {some(pairs)} look alike, but count as different people. Spell each "
            "person's id in one way."
        )
    if codes := [name for name in rows if rows[name] > 1 and CODE.fullmatch(plain(name))]:
        yield f"{some(codes)} counts as one subject. If it means unknown, leave its cells empty."
    changed = [name for name in rows if DATE.fullmatch(plain(name))]
    long = [name for name in rows if name.isdecimal() and len(name) > 15]
    if not any(name[15:].strip("0") for name in long):  # Excel keeps 15 digits
        changed += long
    if changed:
        yield (
            f"the subjects {some(changed)} look like ids that a spreadsheet made into dates or cut "
            "to 15 digits. If so, format the column as text, and fill it again from its source."
        )


# MERGED sheets.dates: A column of dates, which may be open to more than one reading.

Reading = dict[str, datetime]

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
TIME = re.compile(
    r"[t ,]+(\d\d?):(\d\d)(?::(\d\d))?(?:[.,]\d+)? ?([ap]m)? ?(?:z|utc|[+-][\d:]+)?$", re.IGNORECASE
)
FILLER = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|\bof\b|\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*")
CODES = {"YYYY": "%Y", "YY": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"}
CODES |= {"DD": "%d", "D": "%d", "HH": "%H", "SS": "%S"}
EXCEL_DAY_0 = datetime(1899, 12, 30)
YEARS_AHEAD = 10


def date_readings(texts: Collection[str], stated: str | None = None) -> list[Reading]:
    """The different ways to read as many of the texts as can be: day first, or month first."""
    found = [
        {text: date for text in texts if (date := _date(text, day_first, stated))}
        for day_first in (True, False)
    ]
    most = max(map(len, found))
    fullest = [reading for reading in found if len(reading) == most]
    return fullest[:1] if fullest[0] == fullest[-1] else fullest


def without_time(text: str) -> str:
    return TIME.sub("", text)


def strptime_format(stated: str) -> str:
    """From `DD/MM/YYYY` and the like. After the hour, MM is the minute."""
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
