"""A grade for each visit, from its views."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acnegrade.boxes import added
from acnegrade.inference.assessor import Assessed, Assessor
from acnegrade.inference.grade import Grade
from acnegrade.inference.photo_sheet import Entry
from acnegrade.inference.verdict import Verdict
from acnegrade.longitudinal.timeline import Timeline
from acnegrade.scale import worst_view
from acnegrade.text import counted


class View(NamedTuple):
    name: str  # empty if the table names none
    take: int  # from 0, among the visit's photos of that name


@dataclass(frozen=True)
class Visit:
    subject: str
    visit: str
    entries: Sequence[Entry]
    views: Mapping[View, Assessed]  # those that got a grade
    grade: Grade
    caveats: Sequence[str]

    @property
    def photos(self) -> int:
        return len(self.entries)


def build_visits(
    entries: Sequence[Entry],
    timeline: Timeline,
    assessed: Mapping[Path, Assessed],
    assessor: Assessor,
) -> list[Visit]:
    """One subject's, in the timeline's order."""
    listed: dict[str, list[Entry]] = {visit: [] for visit in timeline.visits}
    for entry in entries:
        listed[entry.visit].append(entry)
    usual = _usual_views(
        {v: list(_by_view(entries)) for v, entries in listed.items()}, timeline.baseline
    )
    visits = []
    for name, of_visit in listed.items():
        graded = _by_view(
            [entry for entry in of_visit if assessed[entry.path].grade.grade is not None]
        )
        views = {view: assessed[entry.path] for view, entry in graded.items()}
        lacking, extra = [v for v in usual if v not in views], [v for v in views if v not in usual]
        doubts = ["missing_view"] * bool(lacking or len(views) < len(of_visit))
        grade = (
            joined(list(views.values()), assessor, doubts)
            if views
            else assessed[of_visit[0].path].grade
        )
        if extra:  # which spoils a comparison of counts, but not the grade
            grade = replace(grade, flags=(*grade.flags, "extra_view"))
        caveats = [f"It lacks {_named(lacking)}."] * bool(lacking)
        caveats += [f"It has {_named(extra)} more than usual."] * bool(extra)
        if len(views) > 1 and grade.count is not None:
            caveats.append(f"The count adds {len(views)} photos, and counts their overlap twice.")
        visits.append(Visit(of_visit[0].subject, name, of_visit, views, grade, caveats))
    return visits


def _by_view(entries: Sequence[Entry]) -> dict[View, Entry]:
    takes, views = Counter[str](), {}
    for entry in entries:
        views[View(entry.view, takes[entry.view])] = entry
        takes[entry.view] += 1
    return views


def _usual_views(visits: Mapping[str, Sequence[View]], baseline: str | None) -> list[View]:
    """Those of the baseline, or of half the visits. A second take is usual if all have it."""
    times = Counter(view for views in visits.values() for view in views)
    first = visits[baseline] if baseline is not None else ()
    return [
        view
        for view, n in times.items()
        if (n == len(visits) if view.name and view.take else view in first or 2 * n >= len(visits))
    ]


def _named(views: Sequence[View]) -> str:
    names = ", ".join(view.name for view in views if view.name)
    return counted(len(views), "photo") + f" ({names})" * bool(names)


def joined(views: Sequence[Assessed], assessor: Assessor, doubts: Sequence[str] = ()) -> Grade:
    """The visit's grade, from views that each have one. `doubts` are flags of the whole visit."""
    verdicts = as_one_visit([view.verdict for view in views], assessor)
    scores = [verdict.score for verdict in verdicts if verdict.score is not None]
    counts = [verdict.count for verdict in verdicts if verdict.count is not None]
    flags = sorted({flag for verdict in verdicts for flag in verdict.flags})
    combined = Verdict(
        probabilities=verdicts[0].probabilities,
        plausible=verdicts[0].plausible,
        count=sum(counts) if counts else None,
        typed_counts=added(verdict.typed_counts for verdict in verdicts),
        score=float(np.mean(scores)) if scores else None,
        flags=[*flags, *doubts],
        shifted=[name for verdict in verdicts for name in verdict.shifted],
    )
    referred = any(view.grade.route == "clinician" for view in views)
    return assessor.worded("", combined, referred)


def as_one_visit(views: Sequence[Verdict], assessor: Assessor) -> list[Verdict]:
    """Give each view the grade of the visit. It keeps its own count and flags."""
    by_fold = zip(assessor.folds, zip(*(v.predictions for v in views), strict=True), strict=True)
    together = (fold.together(predictions) for fold, predictions in by_fold)
    verdicts = [assessor.verdict(predictions) for predictions in zip(*together, strict=True)]
    worst = verdicts[worst_view(verdict.probabilities for verdict in verdicts)]
    # If each view's set holds its true grade, this one holds the highest of those.
    lowest, highest = (max(verdict.plausible[end] for verdict in verdicts) for end in (0, -1))
    return [
        replace(
            verdict,
            probabilities=worst.probabilities,
            of_model=worst.of_model,
            plausible=list(range(lowest, highest + 1)),
            rank_among_severe=worst.rank_among_severe,
        )
        for verdict in verdicts
    ]
