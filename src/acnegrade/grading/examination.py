"""Examining photo files one at a time. Each is decoded once, and its findings are cached."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from acnegrade.cohorts.photos import MAX_MEGABYTES, DecodedPhoto, Photo, decode
from acnegrade.errors import UserError
from acnegrade.features.quality import quality_of
from acnegrade.files import read_bytes
from acnegrade.grading.bundle import Bundle
from acnegrade.grading.flags import refusals
from acnegrade.grading.reading import Reading
from acnegrade.runtime import Runtime
from acnegrade.store.cache import Cache, cached
from acnegrade.store.records import Record
from acnegrade.store.segments import RecordSegments

if TYPE_CHECKING:
    from acnegrade.grading.member import Member


@dataclass(frozen=True)
class Findings:
    problem: str = ""  # why the file could not be read
    refusals: list[str] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)  # by fold; none for a refused photo

    def record(self) -> Record:
        return {"findings": json.dumps(asdict(self))}

    @classmethod
    def of(cls, record: Record) -> "Findings":
        values = json.loads(record["findings"])
        return cls(**{**values, "readings": [Reading(**its) for its in values["readings"]]})


@dataclass(frozen=True)
class Examiner:
    bundle: Bundle
    folds: list[int]
    runtime: Runtime

    @cached_property
    def members(self) -> list["Member"]:
        from acnegrade.grading.member import Member  # a run with no new photo needs no torch

        return [Member(self.bundle, fold, self.runtime) for fold in self.folds]

    @property
    def identity(self) -> object:
        files = self.bundle.hashes("encoders/", *(f"folds/{fold}/" for fold in self.folds))
        return [self.bundle.manifest["recipe"], files]

    def examine(self, paths: Sequence[Path], cache: Cache) -> Iterator[Findings]:
        hashes, problems = {}, {}
        for path in paths:
            try:
                hashes[path] = hashlib.sha256(_content(path)).hexdigest()
            except UserError as error:
                problems[path] = _cause(error, path)

        def compute(missing: list[Path]) -> Iterator[Record]:
            return (self._findings(path, hashes[path]).record() for path in missing)

        items = [(hashes[path], path) for path in paths if path not in problems]
        records = cached(cache, "grades", self.identity, RecordSegments(), items, compute)
        return (
            Findings(problems[p]) if p in problems else Findings.of(next(records)) for p in paths
        )

    def _findings(self, path: Path, sha256: str) -> Findings:
        data = _content(path)
        if hashlib.sha256(data).hexdigest() != sha256:
            raise UserError(f"{path}: changed while it was being graded. Run again.")
        try:
            photo = DecodedPhoto.of(decode(data, path), sha256)
        except UserError as error:
            return Findings(_cause(error, path))
        if refused := refusals_of([photo], self.runtime, {})[0]:
            return Findings(refusals=refused)
        memory: Cache = {}  # the folds share what the encoders computed
        return Findings(readings=[member.read([photo], memory)[0] for member in self.members])


def refusals_of(photos: Sequence[Photo], runtime: Runtime, cache: Cache) -> list[list[str]]:
    measured = zip(photos, quality_of(photos, runtime, cache), strict=True)
    return [refusals(quality, photo.width, photo.height) for photo, quality in measured]


def _content(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise UserError(f"{path}: is not a file.")
    return read_bytes(path, MAX_MEGABYTES)


def _cause(error: UserError, path: Path) -> str:
    return str(error).removeprefix(f"{path}: ").removesuffix(".")
