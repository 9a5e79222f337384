"""corrections.jsonl: a line for each action of a reader, and the labels that those come to.

Lines are only added. Each holds the reader's whole answer after the action, so it stands alone.
"""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock
from pydantic import BaseModel, Field

from acnegrade.boxes import Boxes
from acnegrade.errors import UserError, some
from acnegrade.files import atomic_write, stat_signature
from acnegrade.inference.graded_folder import Answer, GradedFolder, Lesion, StoredPhoto
from acnegrade.store.output_folder import HIDDEN
from acnegrade.store.records import check_format
from acnegrade.text import plain
from acnegrade.versions import FORMATS

CORRECTIONS_FILE = "corrections.jsonl"

ActionName = Literal["accept", "grade", "retake", "add", "remove", "retype", "clear", "undo"]


class Reader(NamedTuple):
    """One person's blind reading is kept apart from the one in which they saw the model's."""

    name: str
    blind: bool

    def __str__(self) -> str:
        return self.name + " (blind)" * self.blind


class Action(BaseModel, allow_inf_nan=False):
    """A click or a key. It states a change, so that it keeps what another tab has done."""

    action: ActionName
    bundle: str  # whose answers the page shows
    sha256: str = ""
    grade: str | None = None
    lesion: Lesion | None = None

    def fits(self, graded: GradedFolder) -> bool:
        if self.action not in ("add", "remove", "retype"):
            return self.action != "grade" or self.grade in graded.scale.grades
        if not (lesion := self.lesion):
            return False
        is_typed = self.action == "remove" or lesion.lesion_type in (*graded.types, None)
        return is_typed and 0 <= lesion.x0 <= lesion.x1 and 0 <= lesion.y0 <= lesion.y1

    def applied_to(self, answer: Answer) -> Answer:
        others = [
            one for one in answer.lesions or () if not self.lesion or one[:4] != self.lesion[:4]
        ]
        changes: dict[str, dict[str, object]] = {
            "grade": {"grade": self.grade, "retake": False},
            "retake": {"retake": True},
            "add": {"lesions": [*others, self.lesion]},
            "retype": {"lesions": [*others, self.lesion]},
            "remove": {"lesions": others},
            "clear": {"lesions": []},
        }
        return Answer.model_validate(dict(answer) | changes.get(self.action, {}))


class Correction(BaseModel, frozen=True, extra="forbid"):
    """A line of the file."""

    format: str = "corrections"
    format_version: int = FORMATS["corrections"]
    time: datetime
    reader: str = Field(min_length=1)
    blind: bool
    action: ActionName
    image: str
    subject: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    answer: Answer | None  # None: all of the reader's actions on this photo were undone
    done: bool  # they have accepted it, or asked for a retake
    model: Answer
    model_count: int | None
    bundle: str

    @property
    def is_changed(self) -> bool:
        """Tell whether it differs from the model's answer. Blind marks differ only by number."""
        own, model = self.answer or self.model, self.model
        if own.retake or model.retake:
            return own.retake != model.retake
        if own.grade != model.grade or own.lesions is None:
            return own.grade != model.grade
        if self.blind or model.lesions is None:
            return len(own.lesions) != self.model_count
        return set(own.lesions) != set(model.lesions)


class Review(NamedTuple):
    """What a photo's readers made of it together."""

    answer: Answer
    readers: list[str]
    is_changed: bool


class Corrections:
    """A folder's corrections. Several threads and programs may add to them at once."""

    def __init__(self, folder: Path) -> None:
        self.path, self._lock_file = folder / CORRECTIONS_FILE, folder / HIDDEN / "corrections.lock"
        self._signature: object = ()
        try:
            self._refresh()
        except UserError:  # a line may be half written at this moment
            with self.locked():
                pass

    def reader(self, name: str, blind: bool) -> Reader:
        """Return a reader under the spelling that their name first had."""
        with self.locked():
            known = (other.name for other in self._standing if plain(other.name) == plain(name))
            return Reader(next(known, " ".join(name.split())), blind)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep others from writing, and take in what they wrote before."""
        self._lock_file.parent.mkdir(exist_ok=True)
        with FileLock(self._lock_file):
            self._refresh()
            yield

    def record(
        self, action: Action, reader: Reader, photo: StoredPhoto, subject: str
    ) -> Correction:
        """Apply an action to the reader's answer so far, and save the result."""
        with self.locked():
            last = self.latest.get(photo.sha256, {}).get(reader)
            for box in photo.placed([action.lesion] if action.lesion else ()):
                if action.action == "add" and not box.counted:
                    raise UserError("This study leaves that part of the face out of its counts.")
            start = Answer() if reader.blind else photo.answer
            answer = action.applied_to(last.answer if last and last.answer else start)
            if action.action == "remove" and not answer.lesions and start.lesions is None:
                answer = answer.model_copy(update={"lesions": None})  # a slip is no count of 0
            if action.action == "accept" and not (answer.grade or answer.retake):
                raise UserError("Give the photo a grade first, or ask for a retake.")
            return self._append(
                Correction(
                    time=_now(),
                    reader=reader.name,
                    blind=reader.blind,
                    action=action.action,
                    image=photo.grade.image,
                    subject=subject,
                    sha256=photo.sha256,
                    answer=answer,
                    done=action.action in ("accept", "retake") or bool(last and last.done),
                    model=photo.answer,
                    model_count=photo.grade.count,
                    bundle=photo.grade.bundle,
                )
            )

    def undo(self, reader: Reader) -> Correction:
        """Take back the last of the reader's actions that still stand."""
        with self.locked():
            if not (standing := self._standing.get(reader)):
                raise UserError("There is nothing to undo.")
            *earlier, last = (line for line in standing if line.sha256 == standing[-1].sha256)
            state = (
                earlier[-1] if earlier else last.model_copy(update={"answer": None, "done": False})
            )
            return self._append(state.model_copy(update={"action": "undo", "time": _now()}))

    def drop(self, hashes: set[str]) -> None:
        """Remove every line about some photos."""
        with self.locked(), atomic_write(self.path) as draft:
            draft.write_bytes(b"".join(_encoded(c) for c in self.lines if c.sha256 not in hashes))

    def readings(self, sha256: str, grades: Sequence[str]) -> dict[Reader, tuple[Answer, bool]]:
        """Return each reader's answer, if it has a grade on this scale or asks for a retake, and
        whether it differs from the model's."""
        return {
            reader: (line.answer, line.is_changed)
            for reader, line in sorted(self.latest.get(sha256, {}).items())
            if line.answer and (line.answer.retake or line.answer.grade in grades)
        }

    def reviews(self, graded: GradedFolder) -> dict[str, Review]:
        """Join the readings of each reviewed photo, by its hash."""
        grades = graded.scale.grades
        found = {photo.sha256: self.readings(photo.sha256, grades) for photo in graded.photos}
        return {sha256: _join(readings, grades) for sha256, readings in found.items() if readings}

    def unused(self, graded: GradedFolder) -> Iterator[str]:
        """Tell of the corrections that do not fit this grading."""
        read = {
            line.sha256: line for own in self.latest.values() for line in own.values() if line.done
        }
        if lost := [read[sha256].image for sha256 in read.keys() - self.reviews(graded)]:
            yield (
                f"{self.path}: the corrections of {some(sorted(lost))} are kept but not used, as "
                "those photos have changed, were not graded now, or were read on another scale."
            )

    def _refresh(self) -> None:
        signature = stat_signature(self.path) if self.path.exists() else None
        if signature != self._signature:
            lines = list(_read_lines(self.path)) if signature else []
            self.lines: list[Correction] = []
            self.latest: dict[str, dict[Reader, Correction]] = {}
            self._standing: dict[Reader, list[Correction]] = {}
            self._take_in(lines)
            self._signature = signature

    def _take_in(self, lines: Iterable[Correction]) -> None:
        for line in lines:
            reader = Reader(line.reader, line.blind)
            self.lines.append(line)
            self.latest.setdefault(line.sha256, {})[reader] = line
            standing = self._standing.setdefault(reader, [])
            if line.action != "undo":
                standing.append(line)
            elif standing and standing[-1].sha256 == line.sha256:
                standing.pop()

    def _append(self, line: Correction) -> Correction:
        with self.path.open("a+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 1, 0))
            data = b"\n" * (file.read(1) not in b"\n") + _encoded(line)  # an editor may drop it
            try:
                while data:
                    data = data[file.write(data) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)  # or a full disk would leave half a line
                raise
        self._take_in([line])
        self._signature = stat_signature(self.path)
        return line


class ReviewedLabel(NamedTuple):
    """What the readers say of one photo, for training."""

    sha256: str
    path: Path
    subject: str  # empty if no table named one
    grade: str | None  # on the folder's scale; None for a retake
    boxes: Boxes | None  # all its lesions, or None if nobody counted them; their sizes are rough
    retake: bool
    readers: list[str]


def read_reviewed_labels(folder: Path) -> list[ReviewedLabel]:
    """Return a label for each of a graded folder's photos that somebody has reviewed."""
    graded, labels = GradedFolder.read(folder), []
    reviews, subjects = (
        Corrections(folder).reviews(graded),
        {r.photo: r.subject for r in graded.rows},
    )
    for place, photo in enumerate(graded.photos):
        if review := reviews.pop(photo.sha256, None):
            answer, marks = review.answer, review.answer.lesions or ()
            boxes = Boxes.of([(*one[:4], 1) for one in marks], [one.lesion_type for one in marks])
            labels.append(
                ReviewedLabel(
                    photo.sha256,
                    photo.path(folder),
                    subjects.get(place, ""),
                    answer.grade,
                    None if answer.lesions is None else boxes,
                    answer.retake,
                    review.readers,
                )
            )
    return labels


def _join(readings: dict[Reader, tuple[Answer, bool]], grades: Sequence[str]) -> Review:
    """Take the median grade and the lesions of the median count, each the higher of two, so that
    the order of reading has no say and a third reader decides. A retake needs half of them."""
    # Of one person's two readings, the one that saw the model's answer is their last word.
    own = {reader.name: reading for reader, reading in reversed(readings.items())}
    kept = [answer for answer, _ in own.values() if not answer.retake]
    given = sorted(grades.index(answer.grade) for answer in kept if answer.grade)
    counted = sorted((answer.lesions for answer in kept if answer.lesions is not None), key=len)
    joint = Answer(retake=True)
    if 2 * len(kept) > len(own):
        lesions = counted[len(counted) // 2] if counted else None
        joint = Answer(grade=grades[given[len(given) // 2]], lesions=lesions)
    return Review(joint, sorted(own), any(is_changed for _, is_changed in own.values()))


def _read_lines(path: Path) -> Iterator[Correction]:
    for number, text in enumerate(path.read_bytes().splitlines(), 1):
        try:
            if text.strip():
                record = json.loads(text)
                if record["format"] == "corrections":
                    record = check_format(path, "corrections", record)
                yield Correction.model_validate(record)
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise UserError(
                f"{path}, line {number}: damaged, as it is not a whole correction. Nothing was "
                "changed. Restore the file from a backup, or delete that line in a text editor: "
                "each line stands alone, so only that one action is lost."
            ) from error


def _encoded(line: Correction) -> bytes:
    return line.model_dump_json().encode() + b"\n"


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
