"""Split-face trials, in which each side of a face has its own treatment.

Each side is followed through the visits as a subject of its own, and is then paired with the other.
"""

from dataclasses import replace

import numpy as np

from acnegrade.errors import UserError, raise_all, rows_named, some
from acnegrade.longitudinal.trial import ABSENT, Trial
from acnegrade.longitudinal.visit_sheet import VisitSheet
from acnegrade.text import plain


def sides_as_subjects(sheet: VisitSheet, arms: list[str]) -> tuple[VisitSheet, dict[str, str]]:
    """Return the sheet with subjects such as `P01 (left)`, and whose face each of them is."""
    if len(arms) != 2:
        raise UserError(
            f"{sheet.rows[0].where.source}: a split-face trial compares two treatments, and this "
            f"has {some(arms)}. Choose the subjects of one pair with --where."
        )
    faces: dict[str, str] = {}

    def name(subject: str, side: str) -> str:
        faces[called := f"{subject} ({plain(side) or 'no side'})"] = subject
        return called

    sided = zip(sheet.rows, sheet.sides, strict=True)
    rows = [row._replace(subject=name(row.subject, side)) for row, side in sided]
    given = [arm._replace(subject=name(arm.subject, arm.side)) for arm in sheet.arms]
    return replace(sheet, rows=rows, arms=given), faces


def pair_sides(trial: Trial, sheet: VisitSheet, faces: dict[str, str], notices: list[str]) -> Trial:
    """Put each control side before its treated side. A side with no other side loses its arm."""
    sides: dict[str, list[int]] = {}
    for place in np.argsort(trial.arm_of, kind="stable"):
        if trial.arm_of[place] != ABSENT:
            sides.setdefault(faces[trial.subjects[place]], []).append(place)
    pairs = [pair for _, pair in sorted(sides.items()) if trial.arm_of[pair].tolist() == [0, 1]]
    raise_all(
        [
            f"{rows_named(given.where for given in sheet.arms if faces[given.subject] == face)}: "
            f"{face} has one treatment on several sides. A split-face trial needs one row for each "
            "treatment and visit."
            for face, places in sides.items()
            if len(set(trial.arm_of[places])) < len(places)
        ]
    )
    if not pairs:
        raise UserError(
            f"{sheet.rows[0].where.source}: is a split-face trial, whose sides are compared within "
            "each subject, but no subject has both. Do not choose one side with --where."
        )
    if alone := [face for face, places in sides.items() if len(places) == 1]:
        notices.append(f"These subjects have only one side, and are left out: {some(alone)}.")
    paired = [place for pair in pairs for place in pair]
    ordered = trial.reordered([*paired, *sorted(set(range(len(trial.subjects))) - set(paired))])
    ordered.arm_of[len(paired) :] = ABSENT
    return ordered
