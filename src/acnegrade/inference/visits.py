"""A table's photos as visits: their order in time, and a grade for each from its views."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from acnegrade.boxes import sum_by_type
from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.photo_table import ListedPhoto
from acnegrade.cohorts.timeline import Timeline, Timing, VisitRow, build_calendar, name_unscheduled
from acnegrade.errors import Remarks
from acnegrade.inference.counting import SUMMED
from acnegrade.inference.grade import Grade, GradedPhoto
from acnegrade.inference.guards import GuardedPrediction
from acnegrade.inference.views import ViewKey, by_view, by_visit, name_views, side_of, usual_views
from acnegrade.scale import worst_view
from acnegrade.store.dates import without_time
from acnegrade.text import counted

MOST_NOTICES = 10

GradeVisit = Callable[[Sequence[GradedPhoto], Sequence[str]], Grade]  # as `Grader.grade_visit`


@dataclass(frozen=True)
class Visit:
    """A subject's visit or, in a split-face trial, one side of it."""

    subject: str
    visit: str
    side: str | None
    entries: Sequence[ListedPhoto]
    takes: Mapping[ViewKey, Sequence[GradedPhoto]]  # those that got a grade
    views: Mapping[ViewKey, GradedPhoto]  # the take of each that counts
    is_whole: bool  # no view lost all its takes
    grade: Grade
    caveats: Sequence[str]


def order_visits(
    entries: Sequence[ListedPhoto], timing: Timing, remarks: Remarks
) -> tuple[list[ListedPhoto], dict[str, Timeline]]:
    """Return the entries with their visits and views named, and each subject's timeline.

    Where no visit is named, each date is one. Its views need not share their time of day."""
    if not any(entry.visit for entry in entries):
        dates = [entry.columns.get("date", "") for entry in entries]
        names = map(without_time, dates) if any(entry.view for entry in entries) else dates
        entries = [replace(e, visit=name) for e, name in zip(entries, names, strict=True)]
    entries = name_views(entries)
    rows = [VisitRow(e.where, e.subject, e.visit, e.columns.get("date", "")) for e in entries]
    rows = name_unscheduled(rows)
    entries = [replace(e, visit=row.visit) for e, row in zip(entries, rows, strict=True)]
    seen = [row for row in rows if row.subject]
    if anonymous := [entry.where for entry in entries if not entry.subject]:
        remarks.add("notice", "has no subject, and so is in no visit.", at=anonymous)
    timelines = build_calendar(seen, timing, remarks).timelines if seen else {}
    problems = [
        text for timeline in timelines.values() if (text := timeline.doubt or timeline.fault)
    ]
    remarks.add("notice", *problems[:MOST_NOTICES])
    if rest := problems[MOST_NOTICES:]:
        remarks.add("notice", f"course.html has such notices for {len(rest)} more subjects.")
    takes = (takes for rows in by_visit(entries) for takes in by_view(rows).values())
    if further := [entry.where for _, *others in takes for entry in others]:
        remarks.add(
            "notice",
            "taken for a further take of a view at its visit, and not added to the visit's count. "
            "If it shows another view, side or visit, give that a name of its own.",
            at=further,
        )
    return entries, timelines


def build_visits(
    entries: Sequence[ListedPhoto],
    timelines: Mapping[str, Timeline],
    photos: Sequence[GradedPhoto],
    grade_visit: GradeVisit,
    split_face: bool,
) -> list[Visit]:
    """Grade the visits, subject by subject, side by side and in the order of each timeline."""
    by_path = {photo.path: photo for photo in photos}
    side = side_of if split_face else lambda _: None
    visits: list[Visit] = []
    for theirs in group_by((e for e in entries if e.subject), lambda e: (e.subject, side(e))):
        timeline = timelines[theirs[0].subject]
        listed = {rows[0].visit: rows for rows in by_visit(theirs)}
        usual = usual_views({n: by_view(rows) for n, rows in listed.items()}, timeline.baseline)
        own = [
            _build_visit(listed[name], side(theirs[0]), usual, by_path, grade_visit)
            for name in timeline.visits
            if name in listed
        ]
        visits += _flag_other_counts(own, timeline.baseline)
    return visits


def _flag_other_counts(visits: list[Visit], baseline: str | None) -> Iterator[Visit]:
    """A sum of views cannot be compared with a count that has each lesion once."""
    joined = {v.visit: v.grade.coverage == SUMMED for v in visits if len(v.views) > 1}
    usual = joined.get(baseline or "", next(iter(joined.values()), None))
    for visit in visits:
        flags = ["counted_otherwise"] * (joined.get(visit.visit, usual) != usual)
        yield replace(visit, grade=replace(visit.grade, flags=(*visit.grade.flags, *flags)))


def _build_visit(
    entries: Sequence[ListedPhoto],
    side: str | None,
    usual: Sequence[ViewKey],
    photos: Mapping[Path, GradedPhoto],
    grade_visit: GradeVisit,
) -> Visit:
    """Of each view's takes, the first that is not deferred counts, or else the first."""
    graded = by_view(entry for entry in entries if photos[entry.path].grade.grade is not None)
    takes = {view: [photos[entry.path] for entry in rows] for view, rows in graded.items()}
    views = {v: min(takes[v], key=lambda take: take.grade.status != "graded") for v in takes}
    lacking, extra = [v for v in usual if v not in views], [v for v in views if v not in usual]
    lost = by_view(entries).keys() - views
    # With no names, nothing tells which of the usual views the other photos show.
    doubts = ["missing_view"] if lacking or not all(view.name for view in lost) else []
    grade = grade_visit(list(views.values()), doubts) if views else photos[entries[0].path].grade
    caveats = [f"It lacks {_describe(lacking)}."] if lacking else []
    if extra:  # which spoils a comparison of counts, but not the grade
        grade = replace(grade, flags=(*grade.flags, "extra_view"))
        caveats.append(f"It has {_describe(extra)} more than usual.")
    if grade.coverage == SUMMED:
        caveats.append(f"The count adds {len(views)} photos, and counts their overlap twice.")
    elif grade.coverage and (unplaced := [v for v in views if not views[v].grade.regions]):
        caveats.append(f"The count leaves out {_describe(unplaced)} whose regions are not known.")
    if repeated := [view.name for view in takes if takes[view][1:]]:
        caveats.append(f"Only one take of {', '.join(repeated)} counts.")
    subject, visit = entries[0].subject, entries[0].visit
    return Visit(subject, visit, side, entries, takes, views, not lost, grade, caveats)


def _describe(views: Sequence[ViewKey]) -> str:
    names = ", ".join(view.name for view in views if view.name)
    return counted(len(views), "photo") + f" ({names})" * bool(names)


def with_worst_grade(views: Sequence[GuardedPrediction]) -> list[GuardedPrediction]:
    """Give each of a visit's views the probabilities of the worst."""
    worst = views[worst_view(view.probabilities for view in views)]
    # If each view's set holds its true grade, this one holds the highest of those.
    lowest, highest = (max(view.plausible[end] for view in views) for end in (0, -1))
    return [
        replace(
            view,
            probabilities=worst.probabilities,
            model_probabilities=worst.model_probabilities,
            plausible=list(range(lowest, highest + 1)),
            rank_among_severe=worst.rank_among_severe,
        )
        for view in views
    ]


def sum_views(views: Sequence[GuardedPrediction], doubts: Sequence[str]) -> GuardedPrediction:
    """Add up the counts and flags of views that share a grade, and average their scores."""
    scores = [view.score for view in views if view.score is not None]
    counts = [view.count for view in views if view.count is not None]
    return GuardedPrediction(
        probabilities=views[0].probabilities,
        plausible=views[0].plausible,
        count=sum(counts) if counts else None,
        typed_counts=sum_by_type(view.typed_counts for view in views),
        score=float(np.mean(scores)) if scores else None,
        flags=[*sorted({flag for view in views for flag in view.flags}), *doubts],
        shifted=[name for view in views for name in view.shifted],
    )
