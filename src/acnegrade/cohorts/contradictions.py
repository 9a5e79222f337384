"""Counts and boxes that do not go with the rest of what is known about a photo."""

from collections import Counter
from collections.abc import Iterator, Mapping

from acnegrade.boxes import Boxes
from acnegrade.cohorts.annotations.classes import counted_as, is_acne
from acnegrade.cohorts.annotations.drafts import NO_LESIONS
from acnegrade.cohorts.annotations.marks import Annotation
from acnegrade.cohorts.layouts import Listing
from acnegrade.errors import some
from acnegrade.jobs import LabelsJob
from acnegrade.scale import Scale
from acnegrade.text import plain

OTHER_COUNT = "Photos whose written count, which is used, is not their number of boxes: {}."
OTHER_GRADE = "Photos whose count means another grade than the one that they have and keep: {}."
DOUBTFUL = (
    "has no lesion boxed, in an export that seems to list unfinished photos in that way (if it is "
    "clear, write 0 as its count)"
)
FEW = 5  # lesions that one rater may see where another sees none


def contradictions(
    listings: Mapping[str, Listing], boxes: Mapping[str, Boxes], scale: Scale, by_visit: bool
) -> Iterator[str]:
    """A notice for each kind. Raters do disagree with themselves, so none of them is a problem."""
    found: dict[str, list[str]] = {OTHER_COUNT: [], OTHER_GRADE: []}
    for photo, row in listings.items():
        drawn = len(boxes[photo]) if photo in boxes else None
        grade = None if by_visit else row.grade  # one view need not show what its visit did
        if drawn is not None and drawn != row.count:
            found[OTHER_COUNT].append(f"{photo} ({row.count}, with {drawn} drawn)")
        if grade is None or row.count is None or not scale.count_limits:
            continue
        if scale.grade_of(row.count) != grade:
            found[OTHER_GRADE].append(f"{photo} ({scale.grades[grade]}, count {row.count})")
    return (text.format(some(photos, most=20)) for text, photos in found.items() if photos)


def unfinished(
    entries: Mapping[str, Mapping[str, Annotation]], listings: Mapping[str, Listing], job: LabelsJob
) -> Iterator[tuple[str, str, str]]:
    """Yield the rater, the photo and the cause for each entry that cannot hold all its lesions.

    Many tools list a photo that nobody opened just as they list a clear one. So once an empty entry
    of a source is contradicted, its other empty entries need something else to vouch for them.
    """
    drawn = {
        rater: {photo: _lesions_drawn(entry, job) for photo, entry in by_photo.items()}
        for rater, by_photo in entries.items()
    }
    graded_with = _graded_together(listings, job.by_visit)
    for rater, by_photo in entries.items():
        empty = {photo: entry for photo, entry in by_photo.items() if not drawn[rater][photo]}
        causes = {
            photo: f"has no lesion boxed, but {cause}"
            for photo in empty
            if (cause := _sign_of_lesions(photo, graded_with[photo], drawn, rater, job.scale))
        }
        partly_done = {empty[photo].source for photo in causes}
        sizes, blanks = (Counter(e.source for e in part.values()) for part in (by_photo, empty))
        for photo, entry in empty.items():
            row = listings[photo]
            if job.no_boxes_means == "no_lesions" or _is_clear(entry, row, job):
                continue
            # With no grade to contradict it, only the number of empty entries can tell.
            unchecked = _highest_grade(graded_with[photo]) is None and not entry.submitted
            if entry.source in partly_done or (
                unchecked and 2 * blanks[entry.source] > sizes[entry.source]
            ):
                causes.setdefault(photo, DOUBTFUL)
        if rater == job.reference_boxes:  # how far the others differ is a result, and no fault
            for photo, boxed in drawn[rater].items():
                if boxed and (count := _written_count(listings[photo])) > 2 * boxed + FEW:
                    causes[photo] = f"has only {boxed} of its {count} lesions boxed"
        yield from ((rater, photo, causes[photo]) for photo in by_photo if photo in causes)


def _lesions_drawn(entry: Annotation, job: LabelsJob) -> int:
    """A papule shows that the photo was worked on, even in a cohort that counts only nodules."""
    names = Counter(mark.lesion_type for mark in entry.marks)
    return sum(
        number
        for name, number in names.items()
        if not name or is_acne(name) or counted_as(name, job) is not None
    )


def _graded_together(
    listings: Mapping[str, Listing], by_visit: bool
) -> dict[str, dict[str, Listing]]:
    """Map each photo to the rows that its grade is about: its own, or those of its visit."""
    visits: dict[tuple[str | None, str | None], dict[str, Listing]] = {}
    for photo, row in listings.items():
        visits.setdefault((row.subject, row.visit), {})[photo] = row
    return {
        photo: visits[row.subject, row.visit]
        if row.subject and (by_visit or row.grade is None)  # its visit's may stand on another row
        else {photo: row}
        for photo, row in listings.items()
    }


def _sign_of_lesions(
    photo: str,
    unit: Mapping[str, Listing],
    drawn: Mapping[str, Mapping[str, int]],
    rater: str,
    scale: Scale,
) -> str | None:
    if count := _written_count(unit[photo]):
        return f"its count is {count}"
    if grade := _highest_grade(unit):
        fewest = scale.count_limits[grade - 1] + 1 if scale.count_limits else 1
        seen = sum(max(drawn[rater].get(p, 0), _written_count(row)) for p, row in unit.items())
        if seen < fewest:  # otherwise the visit's other views account for its grade
            return f"{'its visit' if len(unit) > 1 else 'it'} was graded {scale.grades[grade]}"
    most, other = max((by_photo.get(photo, 0), name) for name, by_photo in drawn.items())
    return f"the rater `{other}` boxed {most}" if most > FEW else None


def _is_clear(entry: Annotation, row: Listing, job: LabelsJob) -> bool:
    """Tell whether anything vouches for an empty entry that nothing contradicts."""
    is_counted = row.count is not None or len(row.typed_counts) == len(job.count_types) > 0
    limits = job.scale.count_limits
    lowest_is_clear = limits[0] == 0 if limits else plain(job.scale.grades[0]) == "clear"
    return NO_LESIONS in entry.tags or is_counted or (row.grade == 0 and lowest_is_clear)


def _highest_grade(unit: Mapping[str, Listing]) -> int | None:
    grades = (grade for row in unit.values() for grade in (row.grade, *row.rater_grades.values()))
    return max((grade for grade in grades if grade is not None), default=None)


def _written_count(row: Listing) -> int:
    return max(row.count or 0, sum(row.typed_counts.values()))
