"""The subjects that the next trial needs, from the spread of each count and score in this one."""

import math
from collections.abc import Iterator

from scipy.optimize import brentq
from statsmodels.stats.power import TTestIndPower, TTestPower

from acnegrade.errors import UserError
from acnegrade.longitudinal.estimates import ALPHA
from acnegrade.longitudinal.measures import measure_kind
from acnegrade.store.records import Record
from acnegrade.text import decimal_number

MOST_SUBJECTS = 10**7


def sample_sizes(result: Record, effect: str, power: float) -> Iterator[Record]:
    """Yield the subjects for each of two equal arms, or the faces of a split-face trial.

    The `effect` is a difference in the measure's unit, or in percent of its mean at baseline. Only
    the latter is the same effect for the model and for clinicians who count more or fewer lesions.
    """
    size = decimal_number(effect.strip().removesuffix("%").strip())
    if not size:
        raise UserError(f"--effect `{effect}`: give a difference, as in 10 or 20%.")
    if not ALPHA < power < 1:
        raise UserError(f"--power {power:g}: give it as a fraction, as in 0.9.")
    test = TTestPower() if result["design"] == "split_face" else TTestIndPower()
    for measure in (name for name in result["measures"] if measure_kind(name) != "grade"):
        key = measure, result["primary_visit"]
        rows = [row for row in result["change"] if (row["measure"], row["visit"]) == key]
        seen = [
            (r["completers"]["subjects"], r["baseline"]["mean"]) for r in rows if r["completers"]
        ]
        if not seen or not (sd := rows[0]["residual_sd"]):
            continue
        completers = sum(subjects for subjects, _ in seen)
        baseline = sum(subjects * mean for subjects, mean in seen) / completers
        difference = abs(size * baseline / 100 if "%" in effect else size)
        if needed := _subjects_for(test, difference / sd, power):
            staying = completers / sum(result["arms"].values())
            yield {
                "measure": measure,
                "effect": difference,
                "residual_sd": sd,
                "power": power,
                "subjects": needed,
                "to_randomise": math.ceil(needed / staying),
            }


def _subjects_for(test: TTestPower | TTestIndPower, effect_size: float, power: float) -> int | None:
    def shortfall(subjects: float) -> float:
        # SciPy's noncentral t gives NaN where the power is all but 1.
        reached = test.power(effect_size, subjects, ALPHA)
        return float(power - (1 if math.isnan(reached) else reached))

    if shortfall(MOST_SUBJECTS) > 0:
        return None
    return 2 if shortfall(2) <= 0 else math.ceil(brentq(shortfall, 2, MOST_SUBJECTS))
