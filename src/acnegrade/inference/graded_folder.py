"""graded.json: what the model said of a folder's photos, so that reviewing them needs no bundle."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

import numpy as np
from pydantic import BaseModel, ValidationError

from acnegrade.boxes import Learnt
from acnegrade.errors import UserError
from acnegrade.features.regions import OUTSIDE, RegionMap
from acnegrade.inference.grade import Box, Grade
from acnegrade.scale import Scale
from acnegrade.store.records import read_record
from acnegrade.versions import FORMATS

GRADED_FILE = "graded.json"

Unshared = dict[str, float]  # by measure: the model's lesions on skin that one visit alone shows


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
    counts_for: list[str] = []  # the regions that its visit counts in it, if not all
    pictures: dict[str, str] = {}  # those of `grade --review`: their files by their captions

    @property
    def answer(self) -> Answer:
        return Answer(grade=self.grade.grade, lesions=self.lesions, retake=not self.grade.grade)

    def placed(self, lesions: Iterable[Lesion]) -> Iterator[Box]:
        """Give a reader's lesions their regions. The face's outline is only the model's, so one
        beyond it is moved to the nearest skin in its half."""
        regions = RegionMap.from_json(self.grade.regions) if self.grade.regions else None
        for lesion in lesions:
            box = Box(*lesion[:4], 1, lesion.lesion_type).placed(regions)
            if regions and box.region == OUTSIDE and not box.counted:
                skin = regions.skin_points(regions.zones(box.centre)[0].half)
                for x, y in skin[np.linalg.norm(skin - box.centre, axis=1).argsort()[:1]].tolist():
                    box = Box(x, y, x, y, 1, lesion.lesion_type).placed(regions)
            yield box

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
    # For each of them, what its change leaves out of the baseline's counts and of its own.
    unshared: list[tuple[Unshared, Unshared] | None] = []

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
