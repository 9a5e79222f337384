"""What must stand beside a score wherever it is shown: in the terminal, the report and the card."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from acnegrade.evaluation.bootstrap import FEWEST_SUBJECTS
from acnegrade.pages.numbers import in_percent, model_label, number, with_span
from acnegrade.store.records import Record

NO_TEST = (
    "There is no test: the given splits put the subject or a duplicate of every test photo into "
    "training. Correct them, or set the cohort's `splits: drawn`."
)


def always(scores: Record, grades: Sequence[str]) -> str:
    """The baseline's name."""
    return f"always saying {grades[scores['baseline']['grade']]}"


def baseline_score(scores: Record, grades: Sequence[str]) -> str:
    accuracy = scores["baseline"]["metrics"]["accuracy"]["value"]
    return f"{always(scores, grades)} gives {number(accuracy, 'accuracy')}%"


def with_leaked(statistics: Record, model: str) -> str:
    """What stands beside a model's score where some test photos are leaked."""
    if not (scores := statistics["with_leaked"]) or not statistics["test"]:
        return ""
    return (
        f"Left out as leaked, because their subject or a duplicate was trained on: "
        f"{scores['photos'] - statistics['test']['photos']} of the {scores['photos']} photos that "
        "the given splits name for testing. With them, as papers on these splits count, the "
        f"accuracy is {in_percent(scores['models'][model]['metrics']['accuracy'])}."
    )


def alarms(statistics: Record, models: Iterable[str]) -> Iterator[str]:
    """Yield a warning for each alarming figure in a cohort's statistics."""
    yield from untaught_grades(statistics)
    if not statistics["test"]:
        yield NO_TEST
        return
    labels = {name: model_label(name, statistics) for name in models}
    yield from score_alarms(statistics["test"], statistics["scale"]["grades"], labels)


def untaught_grades(statistics: Record) -> Iterator[str]:
    for grade, folds in statistics["untaught"].items():
        some = len(folds) < len({part["fold"] for part in statistics["characteristics"]} - {None})
        where = f" in fold{'s' * (len(folds) > 1)} {', '.join(map(str, folds))}" * some
        yield (
            f"No training photo{where} is {grade}. A model cannot learn that grade, and may give "
            "such a face another one, with no flag."
        )


def score_alarms(scores: Record, grades: Sequence[str], labels: Mapping[str, str]) -> Iterator[str]:
    """Of any graders' scores on the same photos. The `labels` say what to call each."""
    if (subjects := scores["subjects"]) < FEWEST_SUBJECTS:
        yield (
            f"Test subjects: only {subjects}. That is too few to judge a model by, and to give "
            "most figures an interval."
        )
    for name, label in labels.items():
        is_said = subjects < FEWEST_SUBJECTS and scores["baseline"]["gains"][name]["value"] > 0
        if (text := shortfall(scores, grades, name)) and not is_said:
            yield f"{label} {text}"


def shortfall(scores: Record, grades: Sequence[str], model: str) -> str:
    """What to say after its name, unless it clearly beats the baseline."""
    gain = scores["baseline"]["gains"][model]
    if gain["low"] > 0:
        return ""
    verdict = "is not clearly better than" if gain["value"] > 0 else "does not beat"
    difference = with_span(gain, "accuracy")
    return f"{verdict} {always(scores, grades)}: the difference in accuracy is {difference} points."
