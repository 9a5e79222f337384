"""Text files and numbers, as editors and spreadsheets save them."""

import codecs
import re
from pathlib import Path

from acnegrade.cohorts.photos import read_bytes
from acnegrade.errors import UserError


def read_text(path: Path) -> str:
    data = read_bytes(path)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in data:
        encodings = []
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            return data.decode(encoding)
        except UnicodeDecodeError:
            continue
    raise UserError(f"{path}: not a text file. Save it as UTF-8 text, and a spreadsheet as CSV.")


def whole_number(text: str) -> int | None:
    """The number in `2`, `2.0`, `2,00` or `2E+00`. Not in `2,000`, which may be two thousand."""
    match = re.fullmatch(r"\+?\d+(?:[.,](\d+))?([eE][+-]?\d+)?", text)
    if not match or (len(match[1] or "") == 3 and not match[2]):
        return None
    value = float(text.replace(",", "."))
    return int(value) if value.is_integer() and value < 1e9 else None
