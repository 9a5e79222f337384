"""The subjects, visits or views in a table's column, and doubts about which are the same."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

from acnegrade.errors import UserError, some
from acnegrade.store.sheet import Row
from acnegrade.text import identifier, is_given, plain

ROUNDED = re.compile(r"\d(?:[.,]\d{1,14})?e\+\d\d", re.IGNORECASE)
THOUSANDS = re.compile(r"\d{1,3}[.,](?!000)\d{3}")
# Cyrillic and Greek letters whose capitals look like Latin ones.
LATIN = str.maketrans("авекмнорстхαβεηικμνορτχ", "abekmhopctxabehikmnoptx")
CODE = re.compile(r"-\d+|9{3,}|unknown|missing|not known|unk|ni|nask|asku|navu|\?+")
DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?-(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")


def read_ids(rows: Sequence[Row], column: str) -> list[str | None]:
    """Return each row's id. P01 and p01 are one, which keeps the spelling that came first."""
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


def id_key(text: str) -> str:
    """Return what the spellings of one id share."""
    return plain(unicodedata.normalize("NFKC", identifier(text)))


def id_skeleton(text: str) -> tuple[str, ...]:
    """Return what is left of an id without its punctuation, accents and leading zeros."""
    text = unicodedata.normalize("NFKD", text).casefold().translate(LATIN)
    text = re.sub(r"[\u0300-\u036f]|(?<=\d)[.,' ](?=\d{3}\b)", "", text)
    text = re.sub(r"(?<=\d)o|o(?=\d)", "0", re.sub(r"(?<=\d)l", "1", text))
    return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]", text))


def id_doubts(subjects: Sequence[str | None]) -> Iterator[str]:
    """Yield a notice for each sign that one person has two ids, or several people one."""
    rows = Counter(filter(None, subjects))
    if padded := sorted(name for name in rows if name[0] == "0" and name.lstrip("0") in rows):
        yield (
            f"the subjects {some(padded)} also appear without their leading zeros, and count as "
            "other people there."
        )
    groups: dict[tuple[str, ...], list[str]] = {}
    for name in sorted(rows.keys() - padded):
        groups.setdefault(id_skeleton(name), []).append(name)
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
