"""The format and version that every stored file carries, and small results kept as JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acnegrade.errors import UserError, first_line
from acnegrade.files import atomic_write
from acnegrade.store.migrations import upgrade_record
from acnegrade.versions import FORMATS

Record = dict[str, Any]

FITS_FILE = "fits.json"


def with_format(kind: str, values: Mapping[str, Any]) -> Record:
    """Put a format's name and today's version of it ahead of some values."""
    return {"format": kind, "format_version": FORMATS[kind], **values}


def check_format(path: Path, kind: str, record: Mapping[str, Any]) -> Record:
    """Refuse another kind or a newer version, and return the record in today's form."""
    if record.get("format") != kind or not isinstance(record.get("format_version"), int):
        raise UserError(f"{path}: not an acnegrade `{kind}` file.")
    if record["format_version"] > FORMATS[kind]:
        raise UserError(
            f"{path}: format version {record['format_version']} is newer than this acnegrade "
            f"reads ({FORMATS[kind]}). Upgrade acnegrade."
        )
    return upgrade_record(dict(record))


def write_record(path: Path, kind: str, values: Mapping[str, Any]) -> None:
    with atomic_write(path) as draft:
        text = json.dumps(with_format(kind, values), indent=1, ensure_ascii=False, allow_nan=False)
        draft.write_text(text + "\n", encoding="utf-8")


def read_record(path: Path, kind: str, *other_kinds: str) -> Record:
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        stated = record.get("format")
        return check_format(path, stated if stated in other_kinds else kind, record)
    except (ValueError, AttributeError, RecursionError) as error:
        raise UserError(f"{path}: damaged ({first_line(error)}).") from error


def read_registration(folder: Path) -> Record:
    return read_record(folder / FITS_FILE, "registration")
