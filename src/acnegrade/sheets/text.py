"""Text files, words and numbers, as editors and spreadsheets save them."""

import codecs
import math
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from acnegrade.errors import UserError
from acnegrade.files import read_bytes

MAX_MEGABYTES = 500
CODE_PAGES = (
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp874", "cp932", "gbk", "cp949", "cp950"),
)
NOT_GIVEN = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")


def read_text(path: Path, expected: Iterable[str] = ()) -> str:
    """A file's text. A Windows code page does not name itself, so of those, the one is taken in
    which most of the `expected` words turn up, such as the photos' names."""
    data = read_bytes(path, MAX_MEGABYTES)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        readings = _decoded(data, ["utf-16"])
    elif b"\0" in data:
        readings = []
    else:
        readings = _decoded(data, ["utf-8-sig"]) or _decoded(data, CODE_PAGES)
    if not readings:
        raise UserError(f"{path}: not a text file. Save it as UTF-8 text.")
    if len(readings) == 1:
        return readings[0]
    words = _words(" ".join(expected))
    return max(readings, key=lambda text: len(words & _words(text)))


def _decoded(data: bytes, encodings: Iterable[str]) -> list[str]:
    readings = []
    for encoding in encodings:
        try:
            readings.append(data.decode(encoding))
        except UnicodeDecodeError:
            continue
    return readings


def _words(text: str) -> set[str]:
    return {word for word in re.findall(r"[^\W\d_]+", plain(text)) if not word.isascii()}


def plain(text: str) -> str:
    """Text with its case, spacing and Unicode form evened out."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def spelled(name: str) -> str:
    """`Very_severe`, `very-severe` and `very severe` are one name."""
    return plain(re.sub(r"(?<=\w)[_-](?=\w)", " ", name))


def is_given(text: str) -> bool:
    return plain(text) not in NOT_GIVEN


def identifier(text: str) -> str:
    """An id as written, less the `.0` that a column of numbers with gaps gives it."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", text)


def whole_number(text: str) -> int | None:
    """The number in `2`, `2.0`, `2,00` or `2E+00`. Not in `2,000`, which may be two thousand."""
    match = re.fullmatch(r"\+?\d+(?:[.,](\d+))?([eE][+-]?\d+)?", text)
    if not match or (len(match[1] or "") == 3 and not match[2]):
        return None
    value = float(text.replace(",", "."))
    return int(value) if value.is_integer() and value < 1e9 else None


def decimal_number(text: str) -> float | None:
    try:
        return number(text, "")
    except ValueError:
        return None


def natural_order(text: str) -> list[tuple[float, str]]:
    """A sort key by which week 9 comes before week 10."""
    parts = re.split(r"([0-9]+)", plain(text))
    return [(float(part), "") if place % 2 else (0, part) for place, part in enumerate(parts)]


def number(value: object, name: str) -> float:
    """A finite number, from a number or from text with a decimal point or comma."""
    try:
        result = float(unicodedata.normalize("NFKC", str(value)).replace(",", "."))
    except ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"{name} should be a number, but is `{str(value)[:40]}`")
    return result
