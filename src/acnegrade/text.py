"""Text files, words and numbers, as editors and spreadsheets save and open them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from acnegrade.errors import UserError
from acnegrade.files import atomic_write, read_bytes

MAX_MEGABYTES = 500
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
NOT_GIVEN = re.compile(
    r"|na|n/a|n\.a\.|<na>|nan|null|none|\\n|[-–\u2014]+"
    r"|\.[a-z_]?"  # SPSS, Stata and SAS
    r"|#null!|#n/[adb]|#nv"  # SPSS's workbooks, and Excel's #N/A in several languages
)
# What a formula leaves when it fails: #REF!, #NAME?, #WERT!, #¡DIV/0!, or LibreOffice's Err:502.
FAILURE = re.compile(r"#[¡¿]?[^\W\d][\w/]*[!?]|#getting_data|#{3,}|err:\d{3}", re.IGNORECASE)


class Formatted(str):
    """A value that its cell shows with more around it. An id is what is shown, such as P007,
    whereas the count that is shown as `12 lesions` is its value."""

    shown: str


def read_text(path: Path, max_megabytes: int = MAX_MEGABYTES) -> str:
    """Return a file's text, in the first of `ENCODINGS` that can decode all of it."""
    data = read_bytes(path, max_megabytes)
    # A table has too few words to tell code pages apart, and the library's judgement of them
    # misreads even valid UTF-8. An empty sample leaves it nothing to judge.
    text = from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if text is None or "\0" in str(text):
        raise UserError(f"{path}: not a text file in a known encoding. Save it as UTF-8 text.")
    return str(text)


def encoding_hint(*unmatched: str) -> str:
    """Return a hint for names that match nothing, if another code page may have garbled them."""
    hint = " If these letters look wrong, save the file as UTF-8."
    return "" if all(map(str.isascii, unmatched)) else hint


def counted(count: int, unit: str) -> str:
    return f"{count} {unit}{'' if count == 1 else 's'}"


def plain(text: str) -> str:
    """Even out a text's case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def normalise_name(name: str) -> str:
    """`Very_severe`, `very-severe` and `very severe` are one name."""
    return plain(re.sub(r"(?<=\w)[_-](?=\w)", " ", name))


def is_given(text: str) -> bool:
    """Tell whether a cell holds a value, and not a mark for a missing one."""
    return not (NOT_GIVEN.fullmatch(plain(text)) or FAILURE.fullmatch(text))


def is_failure(text: str) -> bool:
    """Tell whether a cell is empty by mishap, and not because its value is unknown."""
    return bool(FAILURE.fullmatch(text)) and not NOT_GIVEN.fullmatch(plain(text))


def identifier(text: str) -> str:
    """Return an id as its cell shows it, less the `.0` that a column with gaps gives to numbers.

    R writes 100000 as 1e+05, whereas Excel's 1E+05 has lost digits, and stays as it is.
    """
    shown = text.shown if isinstance(text, Formatted) else text
    match = re.fullmatch(r"\d(?:[.,](\d+))?([eE])\+(0\d|1[0-4])", shown)
    if match and (match[2] == "e" or len(match[1] or "") >= int(match[3])):
        return f"{float(shown.replace(',', '.')):.15g}"
    return re.sub(r"^(\d+)[.,]0+$", r"\1", shown)


def whole_number(text: str) -> int | None:
    """Read `2`, `2.0`, `2,00`, `2E+00` or SPSS's `.00`, but not `2,000`, which may be 2000."""
    match = re.fullmatch(r"\+?(?:\d+(?:[.,](\d+))?|[.,]\d+)([eE][+-]?\d+)?", text)
    if not match or (len(match[1] or "") == 3 and not match[2]):
        return None
    value = float(text.replace(",", "."))
    return int(value) if value.is_integer() and value < 1e9 else None


def decimal_number(text: str) -> float | None:
    try:
        return finite_number(text, "")
    except ValueError:
        return None


def natural_order(text: str) -> list[tuple[float, str]]:
    """Return a sort key by which week 9 comes before week 10."""
    parts = re.split(r"([0-9]+)", plain(text))
    return [(float(part), "") if place % 2 else (0, part) for place, part in enumerate(parts)]


def finite_number(value: object, name: str) -> float:
    """Read a finite number, from a number or from text with a decimal point or comma."""
    try:
        result = float(unicodedata.normalize("NFKC", str(value)).replace(",", "."))
    except ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"{name} should be a number, but is `{str(value)[:40]}`")
    return result


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, [header, *rows]))
    return text.getvalue()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = csv_text(header, rows)
    with atomic_write(path) as draft:
        # Without the mark, Excel reads UTF-8 in its own code page.
        draft.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig", newline="")


def _as_text(row: Sequence[object]) -> list[object]:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return [
        f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
        for cell in row
    ]
