"""What a site knows of its own photos, from its table or from its readers' corrections."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photo_table import ListedPhoto
from acnegrade.cohorts.withdrawn import refuse_subject
from acnegrade.errors import Place, UserError, some
from acnegrade.files import file_sha256
from acnegrade.inference.corrections import ReviewedLabel, read_reviewed_labels
from acnegrade.inference.graded_folder import GradedFolder, StoredPhoto
from acnegrade.inference.site_table import SiteTable
from acnegrade.inference.sources import photo_files
from acnegrade.jobs import Withdrawn
from acnegrade.scale import Scale
from acnegrade.schema import RATER
from acnegrade.text import encoding_hint, normalise_name

TIME_OF_DAY = re.compile(r"[ T]\d{1,2}:\d\d.*")


@dataclass(frozen=True, eq=False)
class SitePhoto:
    path: Path
    where: Place
    subject: str
    visit: str  # or else its day
    grade: int | None
    count: int | None
    boxes: Boxes | None

    @property
    def listed(self) -> ListedPhoto:
        return ListedPhoto(self.path, self.where, self.subject, self.visit, "", "")


@dataclass(frozen=True)
class SiteLabels:
    source: Path
    scale: Scale
    photos: list[SitePhoto]
    by_visit: bool  # a grade is that of a visit's views together
    notices: list[str]

    def unit(self, photo: SitePhoto) -> object:
        """Return a key that a photo shares with the others that its grade is about."""
        return (photo.subject, photo.visit) if self.by_visit and photo.subject else photo

    @classmethod
    def from_table(cls, table: SiteTable) -> "SiteLabels":
        checked, photos = table.checked, []
        if checked.absent:
            absent, hint = some(checked.absent), encoding_hint(*checked.absent)
            raise UserError(
                f"{table.job.table}: there is no photo {absent} in {table.job.folder}.{hint}"
            )
        drawn = checked.raters[RATER].by_photo if checked.raters else {}
        for name, file in table.files.items():
            row = checked.listings[name]
            date = next((v for k, v in row.columns.items() if normalise_name(k) == "date"), "")
            visit = row.visit or ("" if checked.by_visit else TIME_OF_DAY.sub("", date))
            labels = row.grade, row.count, drawn.get(name)
            photos.append(SitePhoto(file, row.where, row.subject or "", visit, *labels))
        assert table.job.table is not None
        notices = [*checked.remarks.notices, *checked.remarks.left_out]
        return cls(table.job.table, table.job.scale, photos, checked.by_visit, notices)

    @classmethod
    def from_corrections(
        cls, folder: Path, moved_to: Path | None, withdrawn: Withdrawn | None
    ) -> "SiteLabels":
        """Read a graded folder. Photos that have moved since are found by their content."""
        graded, photos, lost = GradedFolder.read(folder), [], []
        stored = {photo.sha256: photo for photo in graded.photos}
        visits = {graded.photos[row.photo].sha256: row.visit for row in graded.rows}
        found = {file_sha256(file): file for file in photo_files([moved_to] if moved_to else [])}
        if not (labels := [label for label in read_reviewed_labels(folder) if label.grade]):
            raise UserError(f"{folder}: no photo has a reader's grade. Run `acnegrade review`.")
        # Marks that no reader touched are the model's own, and would only hold it back.
        marked = any(_has_new_marks(label, stored[label.sha256]) for label in labels)
        for label in labels:
            path, where = found.get(label.sha256, label.path), Place(str(label.path))
            if label.subject:
                refuse_subject(withdrawn, label.subject, None, where)
            if not path.is_file() or file_sha256(path) != label.sha256:
                lost.append(str(path))
                continue
            label = label if marked else label._replace(boxes=None)
            photo = SitePhoto(path, where, label.subject, visits.get(label.sha256, ""), 0, 0, None)
            photos.append(_corrected(photo, label, stored[label.sha256], graded.scale))
        notices = []
        if lost:
            notices.append(
                f"Left out, as gone or changed: {some(lost)}. Name their folder with --photos."
            )
        if not graded.rows:
            notices.append(
                f"{folder}: names no subjects, so each photo counts as another patient. If anyone "
                "appears twice, grade again with a --table, which keeps the corrections."
            )
        return cls(folder, graded.scale, photos, False, notices)


def _has_new_marks(label: ReviewedLabel, stored: StoredPhoto) -> bool:
    if label.boxes is None or stored.lesions is None:
        return label.boxes is not None
    own = Boxes.of([(*lesion[:4], 1) for lesion in stored.lesions])
    return not np.array_equal(own.ranked().corners, label.boxes.ranked().corners)


def _corrected(
    photo: SitePhoto, label: ReviewedLabel, stored: StoredPhoto, scale: Scale
) -> SitePhoto:
    """A reader may correct the marks or the grade alone, and the other is then still the model's.
    So a kept grade follows the new marks, and kept marks give way to a new grade."""
    grade, boxes = scale.grades.index(label.grade or ""), label.boxes
    if label.grade != stored.grade.grade:
        boxes = boxes if _has_new_marks(label, stored) else None
    elif boxes is not None and stored.lesions is not None and scale.count_limits:
        before, after = (scale.grade_of(len(marks)) for marks in (stored.lesions, boxes))
        grade = sorted([grade, after])[after > before] if after != before else grade
    return replace(photo, grade=grade, count=None if boxes is None else len(boxes), boxes=boxes)
