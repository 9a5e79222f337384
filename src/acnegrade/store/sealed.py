"""Files of the cache. Each has its checksum in its name, so damage of any kind shows."""

import hashlib
import logging
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from acnegrade.files import file_sha256
from acnegrade.store.atomic import remove

SEALED = "[0-9a-f]*-*"  # the pattern of their names
log = logging.getLogger(__name__)


def write_with_checksum(folder: Path, suffix: str, write: Callable[[Path], object]) -> Path:
    """Add what `write` makes to a folder, whole or not at all."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".partial-{uuid.uuid4().hex}{suffix}"
    try:
        write(draft)
        # The time comes first so that, of two values for one key, every reader takes the older.
        return draft.rename(folder / f"{time.time_ns():x}-{_checksum(draft)}{suffix}")
    except OSError as error:
        error.filename = str(folder)  # a failed write does not say where
        raise
    finally:
        remove(draft)


def checksummed_files(folder: Path, suffix: str) -> list[Path]:
    """The oldest first."""
    return sorted(folder.glob(SEALED + suffix))


def is_intact(path: Path) -> bool:
    try:
        return path.stem.endswith(f"-{_checksum(path)}")
    except FileNotFoundError:
        return False


def discard(path: Path) -> None:
    log.warning("%s: damaged or gone. What it held is computed again.", path)
    remove(path)


def first_intact(folder: Path, suffix: str) -> Path | None:
    for path in checksummed_files(folder, suffix):
        if is_intact(path):
            return path
        discard(path)
    return None


def _checksum(path: Path) -> str:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    hashes = (file_sha256(file) for file in files if path == file or file.name[0] != ".")
    return hashlib.sha256("".join(hashes).encode()).hexdigest()[:16]
