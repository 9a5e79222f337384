"""What a cache holds, and the one way to rewrite a shelf of it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acnegrade.errors import UserError
from acnegrade.store.atomic import remove
from acnegrade.store.cache import SEGMENT_BYTES
from acnegrade.store.sealed import checksummed_files, is_intact, write_with_checksum
from acnegrade.store.segments import ArraySegments, RecordSegments, Segments
from acnegrade.versions import BUILT_ON, FORMATS

FORMS: dict[str, Segments[Any]] = {
    suffix: form for form in (ArraySegments(), RecordSegments()) for suffix in form.suffixes
}
ABANDONED_SECONDS = 24 * 3600  # a draft younger than this may belong to a running job


@dataclass(frozen=True)
class Entry:
    """One recipe's folder."""

    folder: Path

    @property
    def stage(self) -> str:
        return self.folder.parent.name

    @property
    def files(self) -> list[Path]:
        return checksummed_files(self.folder, "")

    @property
    def segments(self) -> list[Path]:
        return [path for path in self.files if path.suffix in FORMS]

    @property
    def idle_days(self) -> float:
        """A job touches the folder when it opens it."""
        return (time.time() - self.folder.stat().st_mtime) / 86400

    def damaged(self) -> list[Path]:
        return [path for path in self.files if not is_intact(path)]

    def leftovers(self) -> list[Path]:
        drafts = self.folder.glob(".partial-*")
        return [path for path in drafts if time.time() - path.stat().st_mtime > ABANDONED_SECONDS]

    def rewrite(
        self, segments: list[Path], drop: Callable[[str, Any], bool] = lambda *_: False
    ) -> None:
        """Replace segments by fuller ones. The old go last, so a kill loses nothing."""
        form = FORMS[segments[0].suffix]
        pending: dict[str, Any] = {}

        def publish() -> None:
            if pending:
                write_with_checksum(
                    self.folder, form.suffixes[0], lambda path: form.write(path, pending)
                )
                pending.clear()

        for segment in filter(is_intact, segments):
            for key, value in form.read(segment).items():
                if not drop(key, value):
                    pending.setdefault(key, value)
            if sum(map(form.size, pending.values())) >= SEGMENT_BYTES:
                publish()
        publish()
        for segment in segments:
            remove(segment)


def list_entries(cache: Path) -> list[Entry]:
    if not (root := cache / f"v{FORMATS['cache']}").is_dir():
        raise UserError(f"{cache}: holds no cache. Name one with --cache or --configfile.")
    return [
        Entry(folder) for stage in sorted(BUILT_ON) for folder in sorted(root.glob(f"{stage}/*/"))
    ]


def disk_usage(path: Path) -> int:
    return sum(file.stat().st_size for file in _files(path))


def usage(cache: Path) -> dict[str, list[int]]:
    """Count each stage's recipes, files and bytes."""
    totals: dict[str, list[int]] = {}
    for entry in list_entries(cache):
        more = 1, len(list(_files(entry.folder))), disk_usage(entry.folder)
        totals[entry.stage] = [
            a + b for a, b in zip(totals.get(entry.stage, [0] * 3), more, strict=True)
        ]
    return totals


def _files(path: Path) -> Iterator[Path]:
    return (file for file in [path, *path.rglob("*")] if file.is_file())
