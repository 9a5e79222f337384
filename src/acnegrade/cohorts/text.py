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
    """The number in `2`, `2.0` or `2,00`. Not in `2,000`, which could be two thousand."""
    match = re.fullmatch(r"\+?([0-9]{1,9})(?:[.,](?:0{1,2}|0{4,}))?", text)
    return int(match[1]) if match else None
