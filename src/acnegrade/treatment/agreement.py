"""How well the model's changes agree with the clinicians'."""

from collections.abc import Mapping

import numpy as np

from acnegrade.dtypes import Floats
from acnegrade.evaluation.raters import limits_of_agreement
from acnegrade.store.records import Record
from acnegrade.treatment.estimates import correlation, estimate, kappa, share
from acnegrade.treatment.measures import CLINICIAN, measure_kind


def agreement(changes: Mapping[str, Floats], successes: Mapping[str, Floats]) -> list[Record]:
    """Each has a value for each subject, or NaN. A measure that only the clinicians have is set
    against the model's first, by their correlation alone."""
    ours = [name for name in changes if not name.startswith(CLINICIAN)]
    found = []
    for theirs in [name for name in changes if name not in ours] if ours else ():
        same = theirs.removeprefix(CLINICIAN)
        measure = same if same in ours else ours[0]
        first, second = _paired(changes[measure], changes[theirs])
        row: Record = {"measure": measure, "against": theirs, "pairs": len(first)}
        row["correlation"] = correlation(first, second)
        row |= dict.fromkeys(["bias", "kappa", "same_success"])
        # Two scores need not have one unit.
        if measure == same and measure_kind(same) != "score" and len(first) > 1:
            row["bias"] = estimate((first - second).mean(), *limits_of_agreement(first, second))
        if measure == same and same in successes:
            alike = np.equal(*_paired(successes[same], successes[theirs]))
            row["kappa"] = kappa(first, second)
            row["same_success"] = share(int(alike.sum()), len(alike), None)["share"]
        found.append(row)
    return found


def _paired(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    both = ~np.isnan(first + second)
    return first[both], second[both]
