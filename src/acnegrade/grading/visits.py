"""A grade for each visit, from its views, and each subject's course over time."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from pathlib import Path

import numpy as np

from acnegrade.grading.grader import Assessed, Grade, Grader
from acnegrade.grading.photo_sheet import Entry
from acnegrade.guards.verdict import Verdict
from acnegrade.sheets.text import natural_order

NUMERIC_DATES = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y")
DATES = (*NUMERIC_DATES, "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y")


@dataclass(frozen=True)
class Visit:
    subject: str
    visit: str
    photos: int
    graded: int
    grade: Grade
    entries: Sequence[Entry] = ()
    in_time: bool = True  # false: it stands where the table had it


def visits_of(
    entries: Sequence[Entry], assessed: Mapping[Path, Assessed], grader: Grader
) -> list[Visit]:
    """By subject, and in the order of time."""
    views: dict[str, dict[str, list[Entry]]] = {}
    for entry in entries:
        if entry.subject:
            by_visit = views.setdefault(entry.subject, {})
            by_visit.setdefault(entry.visit, []).append(entry)
    all_visits = frozenset(entry.visit for entry in entries)
    visits = []
    for subject, by_visit in views.items():
        order = in_time(list(by_visit), all_visits)
        known = order is not None or len(by_visit) == 1
        visits += [
            replace(
                _visit(subject, v, [assessed[entry.path] for entry in by_visit[v]], grader),
                entries=by_visit[v],
                in_time=known,
            )
            for v in order or by_visit
        ]
    return visits


def in_time(visits: list[str], all_visits: Collection[str]) -> list[str] | None:
    """Dates are sorted where every reading of the table's agrees on their order, and so are names
    that differ in one number. The order of others, such as `baseline`, is not known."""
    readings = _date_formats(frozenset(all_visits) - {""}) if all(visits) else []
    orders = {
        tuple(sorted(visits, key=lambda v: _date(v, form) or datetime.min)) for form in readings
    }
    if len(orders) == 1:
        return list(orders.pop())
    shapes = {re.sub(r"\d+", "0", visit.casefold()) for visit in visits}
    numbered = len(shapes) == 1 and shapes.pop().count("0") == 1
    stamped = all(re.match(r"\d{4}-\d\d-\d\d", visit) for visit in visits)
    return sorted(visits, key=natural_order) if numbered or stamped else None


@cache
def _date_formats(texts: frozenset[str]) -> list[str]:
    return [form for form in DATES if all(_date(text, form) for text in texts)]


def _date(text: str, form: str) -> datetime | None:
    try:
        return datetime.strptime(" ".join(re.findall(r"\w+", text)), form)
    except ValueError:
        return None


def _visit(subject: str, visit: str, views: Sequence[Assessed], grader: Grader) -> Visit:
    verdicts = [view.verdict for view in views if view.verdict.grade is not None]
    if not verdicts:
        return Visit(subject, visit, len(views), 0, views[0].grade)
    by_fold = zip(
        grader.folds, zip(*(its.predictions for its in verdicts), strict=True), strict=True
    )
    joined = (fold.together(predictions) for fold, predictions in by_fold)
    verdicts = [grader.verdict(predictions) for predictions in zip(*joined, strict=True)]
    scores = [verdict.score for verdict in verdicts if verdict.score is not None]
    reach = [grade for verdict in verdicts for grade in verdict.plausible]
    counts = [verdict.count for verdict in verdicts if verdict.count is not None]
    flags = sorted({flag for verdict in verdicts for flag in verdict.flags})
    combined = Verdict(
        probabilities=np.mean([verdict.probabilities for verdict in verdicts], axis=0),
        plausible=list(range(min(reach), max(reach) + 1)),
        count=sum(counts) if counts else None,
        score=float(np.mean(scores)) if scores else None,
        flags=flags + ["missing_view"] * (len(verdicts) < len(views)),
        shifted=[name for verdict in verdicts for name in verdict.shifted],
    )
    # A mean must not hide the one side of a face that needs a clinician.
    referred = any(view.grade.route == "clinician" for view in views)
    grade = grader.worded("", combined, referred)
    return Visit(subject, visit, len(views), len(verdicts), grade)
