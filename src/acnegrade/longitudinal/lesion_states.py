"""How many lesions were new, persisting and resolved in each arm, since the visit before."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from acnegrade.longitudinal.estimates import Design, compare_means
from acnegrade.longitudinal.measures import STATE_COUNTS
from acnegrade.longitudinal.trial import ABSENT, Trial
from acnegrade.longitudinal.visit_sheet import VisitSheet
from acnegrade.store.records import Record


def without_states(trial: Trial, sheet: VisitSheet) -> tuple[Trial, VisitSheet]:
    """Leave the measures that have a change from baseline. The states are changes themselves."""
    names = [name for name in sheet.measures if name not in _states(sheet)]
    values, gaps = {n: trial.values[n] for n in names}, {n: trial.gaps[n] for n in names}
    measures = {name: sheet.measures[name] for name in names}
    return replace(trial, values=values, gaps=gaps), replace(sheet, measures=measures)


def compare_states(trial: Trial, sheet: VisitSheet, design: Design) -> Iterator[Record]:
    """Compare the subjects whose lesions were followed, adjusted for their baseline's count."""
    has_arm = trial.arm_of != ABSENT
    for visit, name in product(range(1, len(trial.visits)), _states(sheet)):
        start, counts = trial.values["count"][has_arm, 0], trial.values[name][has_arm, visit]
        known = design.whole_pairs(~np.isnan(start + counts))
        fits = compare_means(counts[None, known], design.among(known), start[None, known])
        for arm, fitted in fits.items():
            about = {"measure": name, "visit": trial.visits[visit], "arm": trial.arms[arm]}
            yield about | {"subjects": int((design.arm_of[known] == arm).sum())} | fitted


def _states(sheet: VisitSheet) -> list[str]:
    """Only a model's are meant. Another table's `count_new` is a measure like any other."""
    is_ours = sheet.bundles and "count" in sheet.measures
    return [name for name in STATE_COUNTS if is_ours and name in sheet.measures]
