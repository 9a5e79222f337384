"""graded.json: what the model said of a folder's photos, so that reviewing them needs no bundle."""

import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from pydantic import BaseModel, ValidationError

from acnegrade.boxes import Learnt
from acnegrade.errors import UserError
from acnegrade.inference.grade import Grade
from acnegrade.scale import Scale
from acnegrade.store.records import read_record
from acnegrade.versions import FORMATS

GRADED_FILE = "graded.json"


class Lesion(NamedTuple):
    """A marked lesion, in pixels of the upright photo."""

    x0: float
    y0: float
    x1: float
    y1: float
    lesion_type: str | None


class Answer(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """What the model or a reader says of a photo."""

    grade: str | None = None
    lesions: tuple[Lesion, ...] | None = None  # None: they were not counted
    retake: bool = False


class StoredPhoto(BaseModel):
    sha256: str  # empty if the file could not be read
    places: list[str]  # as URLs: relative to the folder, which may move with it, and absolute
    grade: Grade
    lesions: tuple[Lesion, ...] | None
    face: tuple[int, int, int, int] | None  # its corners, which may lie beyond the photo
    evidence: list[str]  # sentences on what led the model to its grade
    pictures: dict[str, str] = {}  # those of `grade --review`: their files by their captions

    @property
    def answer(self) -> Answer:
        return Answer(grade=self.grade.grade, lesions=self.lesions, retake=not self.grade.grade)

    def path(self, folder: Path) -> Path:
        paths = [folder / os.fsdecode(unquote_to_bytes(place)) for place in self.places]
        return next(filter(Path.is_file, paths), paths[-1])


class StoredRow(BaseModel):
    """A row of the table of photos."""

    photo: int  # its place among the photos
    subject: str
    visit: str
    view: str
    side: str
    arm: str


class StoredTimeline(BaseModel):
    visits: list[str]
    baseline: str | None


class GradedFolder(BaseModel):
    format: str = "graded"
    format_version: int = FORMATS["graded"]
    model: str
    bundle: str
    scale: Scale
    types: list[str]
    learnt: Learnt | None  # by the detector
    synthetic: bool
    photos: list[StoredPhoto]  # in the order of grades.csv
    rows: list[StoredRow]
    timelines: dict[str, StoredTimeline]  # by subject
    split_face: bool
    visits: list[Grade]  # in the order of visits.csv

    @classmethod
    def read(cls, folder: Path) -> "GradedFolder":
        path, remedy = folder / GRADED_FILE, "which keeps any corrections"
        if not path.is_file():
            raise UserError(
                f"{folder}: has no {GRADED_FILE}. Name the --out of `acnegrade grade`. If this is "
                f"it, grade its photos again, {remedy}."
            )
        try:
            return cls.model_validate(read_record(path, "graded"))
        except ValidationError as error:
            raise UserError(f"{path}: damaged. Delete it, and grade again, {remedy}.") from error


def places_of(photo: Path, folder: Path) -> list[str]:
    whole, start = Path(os.path.realpath(photo)), folder.resolve()
    near = os.path.relpath(whole, start) if whole.anchor == start.anchor else whole
    return [quote(os.fsencode(Path(place).as_posix())) for place in (near, whole)]
