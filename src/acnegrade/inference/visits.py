"""A table's photos as visits: their order in time, and a grade for each from its views."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acnegrade.boxes import sum_by_type
from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.photo_table import ListedPhoto
from acnegrade.cohorts.timeline import Timeline, Timing, VisitRow, build_calendar
from acnegrade.errors import Remarks, rows_named
from acnegrade.inference.grade import Grade, GradedPhoto
from acnegrade.inference.guards import GuardedPrediction
from acnegrade.scale import worst_view
from acnegrade.store.dates import without_time
from acnegrade.text import counted

MOST_NOTICES = 10

GradeVisit = Callable[[Sequence[GradedPhoto], Sequence[str]], Grade]  # as `Grader.grade_visit`


class ViewKey(NamedTuple):
    """Which of a visit's photos is meant, so that it can be matched across visits."""

    name: str  # empty if the table names no view
    take: int  # from 0, among the visit's photos of that name


@dataclass(frozen=True)
class Visit:
    subject: str
    visit: str
    entries: Sequence[ListedPhoto]
    views: Mapping[ViewKey, GradedPhoto]  # those that got a grade
    grade: Grade
    caveats: Sequence[str]


def order_visits(
    entries: Sequence[ListedPhoto], timing: Timing, remarks: Remarks
) -> tuple[list[ListedPhoto], dict[str, Timeline]]:
    """Return the entries with their visits named, and each subject's timeline.

    Where no visit is named, each date is one. Its views need not share their time of day."""
    if not any(entry.visit for entry in entries):
        dates = [entry.columns.get("date", "") for entry in entries]
        names = map(without_time, dates) if any(entry.view for entry in entries) else dates
        entries = [replace(e, visit=name) for e, name in zip(entries, names, strict=True)]
    seen = [
        VisitRow(e.where, e.subject, e.visit, e.columns.get("date", ""))
        for e in entries
        if e.subject
    ]
    if anonymous := [entry.where for entry in entries if not entry.subject]:
        remarks.add("notice", "has no subject, and so is in no visit.", at=anonymous)
    timelines = build_calendar(seen, timing, remarks).timelines if seen else {}
    problems = [
        text for timeline in timelines.values() if (text := timeline.doubt or timeline.fault)
    ]
    problems += _repeated_baselines(entries, timelines)
    remarks.add("notice", *problems[:MOST_NOTICES])
    if rest := problems[MOST_NOTICES:]:
        remarks.add("notice", f"course.html has such notices for {len(rest)} more subjects.")
    return list(entries), timelines


def _repeated_baselines(
    entries: Sequence[ListedPhoto], timelines: Mapping[str, Timeline]
) -> list[str]:
    """With no dates, two baselines look like second takes of the views at that visit alone."""
    problems = []
    with_views = (entry for entry in entries if entry.subject and entry.view)
    for theirs in group_by(with_views, lambda entry: entry.subject):
        takes = group_by(theirs, lambda entry: (entry.visit, entry.view))
        repeated = [entry for take in takes if len(take) > 1 for entry in take]
        if {entry.visit for entry in repeated} == {timelines[theirs[0].subject].baseline}:
            problems.append(
                f"{rows_named(entry.where for entry in repeated)}: {theirs[0].subject} has a view "
                "twice at baseline, so changes start from the first. If these are two baselines, "
                "rename or take out one."
            )
    return problems


def build_visits(
    entries: Sequence[ListedPhoto],
    timelines: Mapping[str, Timeline],
    photos: Sequence[GradedPhoto],
    grade_visit: GradeVisit,
) -> list[Visit]:
    """Grade the visits, subject by subject and in the order of each timeline."""
    by_path = {photo.path: photo for photo in photos}
    by_visit = group_by(entries, lambda entry: (entry.subject, entry.visit))
    listed = {(rows[0].subject, rows[0].visit): rows for rows in by_visit}
    visits = []
    for subject, timeline in timelines.items():
        theirs = {name: listed[subject, name] for name in timeline.visits}
        usual = _usual_views(theirs, timeline.baseline)
        visits += [_build_visit(rows, usual, by_path, grade_visit) for rows in theirs.values()]
    return visits


def _build_visit(
    entries: Sequence[ListedPhoto],
    usual: Sequence[ViewKey],
    photos: Mapping[Path, GradedPhoto],
    grade_visit: GradeVisit,
) -> Visit:
    graded = [entry for entry in entries if photos[entry.path].grade.grade is not None]
    views = {view: photos[entry.path] for view, entry in _by_view(graded).items()}
    lacking, extra = [v for v in usual if v not in views], [v for v in views if v not in usual]
    doubts = ["missing_view"] if lacking or len(views) < len(entries) else []
    grade = grade_visit(list(views.values()), doubts) if views else photos[entries[0].path].grade
    caveats = [f"It lacks {_describe(lacking)}."] if lacking else []
    if extra:  # which spoils a comparison of counts, but not the grade
        grade = replace(grade, flags=(*grade.flags, "extra_view"))
        caveats.append(f"It has {_describe(extra)} more than usual.")
    if len(views) > 1 and grade.count is not None:
        caveats.append(f"The count adds {len(views)} photos, and counts their overlap twice.")
    return Visit(entries[0].subject, entries[0].visit, entries, views, grade, caveats)


def _by_view(entries: Sequence[ListedPhoto]) -> dict[ViewKey, ListedPhoto]:
    takes, views = Counter[str](), {}
    for entry in entries:
        views[ViewKey(entry.view, takes[entry.view])] = entry
        takes[entry.view] += 1
    return views


def _usual_views(
    visits: Mapping[str, Sequence[ListedPhoto]], baseline: str | None
) -> list[ViewKey]:
    """Return those of the baseline or of half the visits. A second take is usual if all have it."""
    times = Counter(view for entries in visits.values() for view in _by_view(entries))
    first = _by_view(visits[baseline]) if baseline is not None else ()
    return [
        view
        for view, n in times.items()
        if (n == len(visits) if view.name and view.take else view in first or 2 * n >= len(visits))
    ]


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
