"""A cohort with no table: each photo lies in a folder named after its grade."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from acnegrade.cohorts.grades import GradeReader
from acnegrade.cohorts.listing import Listing, Remarks
from acnegrade.config.jobs import LabelsJob
from acnegrade.config.schema import SPLIT_NAMES
from acnegrade.errors import UserError, some
from acnegrade.sheets.text import plain


def read_folder_listings(job: LabelsJob, photos: Iterable[str], remarks: Remarks) -> list[Listing]:
    """The grades' folders are the top ones, or lie in folders named train, validation and test."""
    places = {photo: _place(photo) for photo in photos}
    folders = sorted({folder for _, folder in places.values() if folder})
    if not folders:
        raise UserError(f"{job.folder}: has no folder for each grade, and the cohort no `table`.")
    reader = GradeReader(job.scale, job.first_grade, folders, job.folder, remarks)
    grades = {}
    for folder in folders:
        try:
            grades[folder] = reader.read(folder)
        except ValueError as error:
            problem = f"{job.folder}, folder {folder}: {error}"
            remarks.refuse(problem, "skip_bad_photos", job.skip_bad_photos)
    outside = [photo for photo, (split, folder) in places.items() if folder in grades and not split]
    if outside and job.splits != "drawn" and any(split for split, _ in places.values()):
        remarks.problems.append(
            f"{job.folder}: has folders for the splits, but none of them holds {some(outside)}."
        )
    return [
        Listing(
            name=photo,
            where=str(job.folder / photo),
            grade=grades[folder],
            splits={0: split} if split and job.splits != "drawn" else {},
            faulty=grades[folder] is None and reader.is_given(folder),
        )
        for photo, (split, folder) in places.items()
        if folder in grades
    ]


def _place(photo: str) -> tuple[str | None, str]:
    """Its split, and its grade's folder."""
    first, second, *_ = (*PurePosixPath(photo).parent.parts, "", "")
    split = SPLIT_NAMES.get(plain(first))
    return split, second if split else first
