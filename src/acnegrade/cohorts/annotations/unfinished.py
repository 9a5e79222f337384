"""Finds the photos that a rater's file lists, but whose boxes cannot be all their lesions."""

from collections import Counter
from collections.abc import Iterator, Mapping

from acnegrade.cohorts.annotations.classes import counted_as, is_acne
from acnegrade.cohorts.annotations.drafts import NO_LESIONS
from acnegrade.cohorts.annotations.marks import Annotation
from acnegrade.cohorts.layouts import Listing, group_by_visit
from acnegrade.jobs import LabelsJob
from acnegrade.scale import Scale
from acnegrade.text import plain

DOUBTFUL = (
    "has no lesion boxed, in an export that seems to list unfinished photos in that way (if it is "
    "clear, write 0 as its count)"
)
FEW = 5  # lesions that one rater may see where another sees none


def find_unfinished(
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
    visits = group_by_visit(listings)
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
