"""A grade for each visit, from its views, and each subject's course over time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acnegrade.grading.examination import Findings
from acnegrade.grading.grader import Assessed, Grade, Grader
from acnegrade.grading.photo_sheet import Entry
from acnegrade.grading.verdict import Verdict
from acnegrade.sheets.text import natural_order


@dataclass(frozen=True)
class Visit:
    subject: str
    visit: str
    photos: int
    graded: int
    grade: Grade


def visits_of(
    entries: Sequence[Entry], assessed: Mapping[Path, Assessed], grader: Grader
) -> list[Visit]:
    """By subject, and in the order of time."""
    views: dict[str, dict[str, list[Assessed]]] = {}
    for entry in entries:
        if entry.subject:
            views.setdefault(entry.subject, {}).setdefault(entry.visit, []).append(
                assessed[entry.path]
            )
    return [
        _visit(subject, visit, by_visit[visit], grader)
        for subject, by_visit in views.items()
        for visit in in_time(list(by_visit))
    ]


def in_time(visits: list[str]) -> list[str]:
    """ISO dates are sorted, and so are names that differ in one number. Other names, such as
    03/04/2025 or `baseline`, keep the table's order."""
    dated = all(re.match(r"\d{4}-\d\d-\d\d", visit) for visit in visits)
    shapes = {re.sub(r"\d+", "0", visit.casefold()) for visit in visits}
    numbered = len(shapes) == 1 and shapes.pop().count("0") == 1
    return sorted(visits, key=natural_order) if dated or numbered else visits


def _visit(subject: str, visit: str, views: Sequence[Assessed], grader: Grader) -> Visit:
    verdicts = [view.verdict for view in views if view.verdict]
    if not verdicts:
        return Visit(subject, visit, len(views), 0, views[0].grade)
    reach = [grade for verdict in verdicts for grade in verdict.plausible]
    counts = [verdict.count for verdict in verdicts if verdict.count is not None]
    combined = Verdict(
        probabilities=np.mean([verdict.probabilities for verdict in verdicts], axis=0),
        plausible=list(range(min(reach), max(reach) + 1)),
        anchor=None,
        count=sum(counts) if counts else None,
        gate=None,
        flags=sorted({flag for verdict in verdicts for flag in verdict.flags}),
        shifted=[],
    )
    # A mean must not hide the one side of a face that needs a clinician.
    referred = any(view.grade.route == "clinician" for view in views)
    grade = grader.worded("", Findings(), combined, referred)
    return Visit(subject, visit, len(views), len(verdicts), grade)
