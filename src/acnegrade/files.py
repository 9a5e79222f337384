"""Reading and hashing files, telling whether they changed, and writing them whole or not at all."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from acnegrade.errors import UserError

_PACKAGE = Path(__file__).parent
# Where the workflow's own files lie: in the installed package, or in a checkout.
PIPELINE = _PACKAGE / "pipeline" if (_PACKAGE / "pipeline").is_dir() else _PACKAGE.parents[1]
PROJECT_FILE = "study.yaml"  # a project's settings
SYSTEM_FILES = ("desktop.ini", "thumbs.db")  # hidden on Windows, though not by their names
DRAFT_PICTURE = re.compile(r"draft\d+-[0-9a-f]{12}-[0-9a-f]{8}")  # the name of a draft's photo


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a place to write a file or folder, which becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".partial-{path.name}")
    remove(draft)  # left by a job that was killed
    try:
        yield draft
        if path.is_dir():
            shutil.rmtree(path)
        draft.replace(path)
    except OSError as error:
        if error.strerror and error.filename in (None, str(draft)):  # a failed write names no file
            error.filename = str(path)
        raise
    finally:
        remove(draft)


def remove(path: Path) -> None:
    """Delete a file or folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def read_bytes(path: Path, max_megabytes: int) -> bytes:
    try:
        if path.stat().st_size > max_megabytes * 1e6:
            raise UserError(f"{path}: is larger than the limit of {max_megabytes} MB.")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}).") from error


def starts_with(path: Path, pattern: bytes, most: int = 2**16) -> bool:
    """Tell whether there is a file whose first bytes match a regular expression."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return bool(re.match(pattern, file.read(most)))
    return False


def has_format(path: Path, *kinds: str) -> bool:
    """Tell whether there is a record of one of these kinds, in any version."""
    try:
        return json.loads(path.read_bytes())["format"] in kinds
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False


def digest(value: object) -> str:
    """Return the SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def seed_from(*parts: object) -> int:
    """Return a 64-bit seed that depends on these JSON values and nothing else."""
    return int(digest(parts)[:16], 16)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stat_signature(path: Path | str) -> tuple[int, int, int]:
    """Return what any edit or replacement of a file changes, even one of its size and date."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}).") from error
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stat_fingerprint(paths: Iterable[Path | str]) -> str:
    """Return a digest of files' names, sizes and times, without reading them."""
    return digest([(str(path), stat_signature(path)) for path in paths if os.path.isfile(path)])  # noqa: PTH113
