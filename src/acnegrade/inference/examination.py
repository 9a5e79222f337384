"""Examining a photo, from a file or from memory: the quality check, then each fold's prediction."""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import (
    MAX_MEGABYTES,
    DecodedPhoto,
    OpenedPhoto,
    Photo,
    decode,
    pixels_key,
    upright_srgb,
)
from acnegrade.errors import UserError
from acnegrade.features.quality import cached_quality
from acnegrade.files import read_bytes
from acnegrade.inference.frozen_fold import FrozenFold
from acnegrade.inference.probe import check_probes
from acnegrade.methods.prediction import Prediction
from acnegrade.runtime import Runtime, prefetch
from acnegrade.store.cache import Cache, RecordSegments, cached
from acnegrade.store.records import Record

# MERGED grading.in_memory: Photos that a program holds. Each becomes a file's bytes, so the one reader decodes them all.

Whole = bytes | bytearray | memoryview | Image.Image | np.ndarray
Held = Whole | io.IOBase
CLOSED = "its file was closed before it was read. Grade it inside the `with` block."


@dataclass(frozen=True, eq=False)
class InMemory:
    name: str
    photo: Whole

    @classmethod
    def from_photo(cls, name: str, photo: Held) -> "InMemory":
        """An open file is read now, and from its start, as Pillow would."""
        if isinstance(photo, io.TextIOBase):
            raise UserError(f"{name}: the file is open as text. Open it with the mode `rb`.")
        if not isinstance(photo, io.IOBase):
            return cls(name, photo)
        if photo.closed:
            raise UserError(f"{name}: {CLOSED}")
        if photo.seekable():
            photo.seek(0)
        return cls(name, photo.read())

    def __str__(self) -> str:
        return self.name

    def read_bytes(self) -> bytes:
        if isinstance(photo := self.photo, bytes | bytearray | memoryview):
            return bytes(photo)
        file = io.BytesIO()
        try:
            image = self._image(photo) if isinstance(photo, np.ndarray) else photo
            upright_srgb(image).save(file, "TIFF", compression="raw")
        except (AssertionError, AttributeError) as error:  # how Pillow misses its file
            raise UserError(f"{self}: {CLOSED}") from error
        except (OSError, ValueError) as error:
            raise UserError(f"{self}: Pillow cannot read it ({error}).") from error
        return file.getvalue()

    def _image(self, array: NDArray[Any]) -> Image.Image:
        if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] not in (3, 4):
            raise UserError(
                f"{self}: it is an array of {array.dtype} with the shape {array.shape}, and must "
                "be RGB in uint8 with the shape (height, width, 3)."
            )
        return Image.fromarray(array)


# MERGED grading.examination: Examining a photo: the quality check, then each fold's prediction, as a record for the cache.

Source = Path | InMemory

PLAIN_FIELDS = (
    "count",
    "score",
    "gate",
    "correction",
    "contributions",
    "excess",
    "flags",
    "learnt",
    "type_sums",
    "typed_counts",
)


class Findings(NamedTuple):
    problem: str = ""  # why the file could not be read
    refusals: Sequence[str] = ()
    predictions: Sequence[Prediction] = ()  # none for a refused photo

    def record(self) -> Record:
        by_fold = list(map(_as_json, self.predictions))
        values = {"problem": self.problem, "refusals": self.refusals, "readings": by_fold}
        return {"findings": json.dumps(values)}

    @classmethod
    def from_record(cls, record: Record) -> "Findings":
        values = json.loads(record["findings"])
        predictions = list(map(_from_json, values["readings"]))
        return cls(values["problem"], values["refusals"], predictions)


class Opened(NamedTuple):
    photo: Photo
    quality: Record


def examine(
    paths: Sequence[Source], folds: Sequence[FrozenFold], cache: Cache
) -> Iterator[Findings]:
    """Each file is decoded once, and only if the cache lacks its findings."""
    hashes, keys, problems, runtime = {}, {}, {}, folds[0].runtime
    for path in paths:
        try:
            hashes[path] = hashlib.sha256(data := _content(path)).hexdigest()
            keys[path] = pixels_key(hashes[path], OpenedPhoto(data, Path(str(path))).corrected)
        except UserError as error:
            problems[path] = _cause(error, path)

    def open_one(path: Source) -> Opened | Findings:
        return _opened(path, hashes[path], runtime)

    def compute(missing: list[Source]) -> Iterator[Record]:
        # The next photo is decoded and checked while the networks run on this one.
        opened = prefetch(open_one, missing, runtime.threads, most=1)
        return (_examined(photo, folds).record() for photo in opened)

    def findings(path: Source) -> Findings:
        found = Findings.from_record(next(records))
        # An earlier release may have failed on a file that is read today.
        return _examined(open_one(path), folds) if found.problem else found

    items = [(keys[path], path) for path in paths if path not in problems]
    identity = folds[0].bundle.identity([fold.number for fold in folds])
    records = cached(cache, "grades", identity, RecordSegments(), items, compute)
    return (Findings(problems[p]) if p in problems else findings(p) for p in paths)


def hash_sources(sources: Iterable[Source]) -> dict[Source, str]:
    """Hash those that can be read. The others get their cause when they are examined."""
    hashes = {}
    for source in sources:
        with suppress(UserError):
            hashes[source] = hashlib.sha256(_content(source)).hexdigest()
    return hashes


def find_refusals(photos: Sequence[Photo], fold: FrozenFold, cache: Cache) -> list[list[str]]:
    measured = zip(photos, cached_quality(photos, fold.runtime, cache), strict=True)
    return [fold.refusals(photo, quality, cache) for photo, quality in measured]


def _opened(path: Source, sha256: str, runtime: Runtime) -> Opened | Findings:
    """The photo, or else why it cannot be read."""
    data = _content(path)
    if hashlib.sha256(data).hexdigest() != sha256:
        raise UserError(f"{path}: changed while it was being graded. Run again.")
    try:
        photo = DecodedPhoto.from_image(decode(data, Path(str(path))), sha256)
    except UserError as error:
        return Findings(_cause(error, path))
    [quality] = cached_quality([photo], runtime, {})
    return Opened(photo, quality)


def _examined(opened: Opened | Findings, folds: Sequence[FrozenFold]) -> Findings:
    if isinstance(opened, Findings):
        return opened
    memory: Cache = {}  # the folds share what the encoders computed
    if folds[0].face_finder:  # its refusals rest on a network too
        check_probes(folds)
    if refused := folds[0].refusals(*opened, memory):
        return Findings(refusals=refused)
    check_probes(folds)
    predictions = [fold.predict([opened.photo], memory)[0] for fold in folds]
    return Findings(predictions=predictions)


def _content(path: Source) -> bytes:
    if isinstance(path, InMemory):
        return path.read_bytes()
    if path.exists() and not path.is_file():
        raise UserError(f"{path}: is not a file.")
    return read_bytes(path, MAX_MEGABYTES)


def _cause(error: UserError, path: Source) -> str:
    return str(error).removeprefix(f"{path}: ").removesuffix(".")


def _as_json(prediction: Prediction) -> Record:
    def listed(values: Any) -> Any:
        return None if values is None else values.tolist()

    thousandths = (
        None if prediction.density is None else np.rint(1000 * prediction.density).astype(int)
    )
    return {
        **{name: getattr(prediction, name) for name in PLAIN_FIELDS},
        "probabilities": listed(prediction.probabilities),
        "anchor": listed(prediction.global_probabilities),
        "boxes": listed(prediction.boxes.rows) if prediction.boxes else [],
        "box_types": listed(prediction.boxes.lesion_type)
        if prediction.boxes and prediction.typed_counts
        else None,
        "density": listed(thousandths),
    }


def _from_json(values: Record) -> Prediction:
    return Prediction(
        photo="",
        probabilities=np.array(values["probabilities"]),
        seed=None,
        global_probabilities=values["anchor"] and np.array(values["anchor"]),
        boxes=Boxes.of(values["boxes"], values.get("box_types")),
        density=values["density"] and np.array(values["density"]) / 1000,
        **{name: values[name] for name in PLAIN_FIELDS if name in values},
    )
