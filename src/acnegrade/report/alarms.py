"""What must stand beside a score wherever it is shown: in the terminal, the report and the card."""

from collections.abc import Iterable, Iterator, Sequence

from acnegrade.evaluation.bootstrap import FEWEST_SUBJECTS
from acnegrade.pages.numbers import number, with_span
from acnegrade.store.records import Record


def always(scores: Record, grades: Sequence[str]) -> str:
    """The baseline's name."""
    return f"always saying {grades[scores['baseline']['grade']]}"


def baseline_score(scores: Record, grades: Sequence[str]) -> str:
    accuracy = scores["baseline"]["metrics"]["accuracy"]["value"]
    return f"{always(scores, grades)} gives {number(accuracy, 'accuracy')}%"


def alarms(statistics: Record, models: Iterable[str]) -> Iterator[str]:
    """Of a cohort's statistics."""
    for grade, folds in statistics["untaught"].items():
        some = len(folds) < len({part["fold"] for part in statistics["characteristics"]} - {None})
        where = f" in fold{'s' * (len(folds) > 1)} {', '.join(map(str, folds))}" * some
        yield (
            f"No training photo{where} is {grade}. A model cannot learn that grade, and may give "
            "such a face another one, with no flag."
        )
    yield from score_alarms(statistics["test"], statistics["scale"]["grades"], models)


def score_alarms(scores: Record, grades: Sequence[str], models: Iterable[str]) -> Iterator[str]:
    """Of any graders' scores on the same photos."""
    if (subjects := scores["subjects"]) < FEWEST_SUBJECTS:
        yield (
            f"Test subjects: only {subjects}. That is too few to judge a model by, and to give "
            "most figures an interval."
        )
        models = (name for name in models if scores["baseline"]["gains"][name]["value"] <= 0)
    yield from (f"{name} {text}" for name in models if (text := shortfall(scores, grades, name)))


def shortfall(scores: Record, grades: Sequence[str], model: str) -> str:
    """What to say after its name, unless it clearly beats the baseline."""
    gain = scores["baseline"]["gains"][model]
    if gain["low"] > 0:
        return ""
    verdict = "is not clearly better than" if gain["value"] > 0 else "does not beat"
    difference = with_span(gain, "accuracy")
    return f"{verdict} {always(scores, grades)}: the difference in accuracy is {difference} points."
