"""The statistics of `acnegrade compare`."""

from itertools import combinations

from acnegrade.evaluation.bootstrap import Resampling
from acnegrade.evaluation.grade_sheet import GradeSheet
from acnegrade.evaluation.metrics import Answers
from acnegrade.evaluation.referral import referral_by_grade
from acnegrade.evaluation.scoring import COMPARED, baseline, compare, score
from acnegrade.store.records import Record


def compare_sheet(sheet: GradeSheet, resampling: Resampling) -> Record:
    size, subjects = len(sheet.scale.grades), len(set(sheet.subjects))
    answers = {
        name: Answers.of_grades(sheet.truth, grades, size) for name, grades in sheet.models.items()
    }
    scores = score(answers, sheet.subjects, resampling)
    return {
        "rows": len(sheet.truth),
        "subjects": subjects,
        "grades": sheet.scale.grades,
        "resamples": resampling.resamples,
        "seed": resampling.seed,
        "models": {
            name: {
                **scored.estimates(COMPARED),
                **scored.by_grade(),
                "referral": referral_by_grade(scored),
            }
            for name, scored in scores.items()
        },
        "baseline": baseline(scores),
        "comparisons": compare(scores, combinations(scores, 2)),
        "notices": sheet.notices,
    }
