"""How far a model's counts and its confidence can be taken at their word."""

from collections.abc import Iterator, Sequence

from acnegrade.pages.blocks import Block, Heading, Plot, Table, cell
from acnegrade.pages.numbers import model_label
from acnegrade.report.figures import against_truth, reliability
from acnegrade.report.tables import PROBABILISTIC, main_models, scores_table
from acnegrade.store.records import Record


def counts(statistics: Record, plotted: Sequence[str]) -> Iterator[Block]:
    models, unit = main_models(statistics["test"], statistics), f"{statistics['unit'].title()}s"
    errors = {
        label: model["count_errors"] for label, model in models.items() if model["count_errors"]
    }
    if not errors:
        return
    yield Heading("Counts")
    caption = "Predicted against true counts."
    yield [
        Plot(f"counts_{name}", caption, against_truth(errors[label]["points"], label))
        for name in plotted
        if (label := model_label(name, statistics)) in errors
    ]
    grades = [f"Error on {grade}" for grade in statistics["scale"]["grades"]]
    rows = (
        {
            "Model": label,
            unit: error["units"],
            "ICC(2,1)": cell(error["icc"], "score"),
            "Mean error": cell(error["bias"]),
            "Lower limit": cell(error["limits"][0]),
            "Upper limit": cell(error["limits"][1]),
            **{g: cell(row["bias"]) for g, row in zip(grades, error["by_grade"], strict=True)},
        }
        for label, error in errors.items()
    )
    caption = (
        "The model's count minus the true one, with Bland and Altman's limits of agreement, and "
        "by true grade."
    )
    yield Table.from_rows("count_bias", caption, rows)


def calibration(statistics: Record, plotted: Sequence[str]) -> Iterator[Block]:
    test, unit = statistics["test"], statistics["unit"]
    models = main_models(test, statistics)
    yield Heading("Calibration")
    is_raw = statistics["validation"] or statistics["source"]
    state = "Before any recalibration" if is_raw else "As the bundles give them"
    caption = (
        f"{state}; lower is better. A count rule's probabilities are only its grade, smoothed."
    )
    yield scores_table("calibration", caption, models, PROBABILISTIC)
    caption = f"Reliability, with 95% intervals. Under each point is its number of {unit}s."
    yield [
        Plot(
            f"calibration_{name}" if place else "calibration",
            caption,
            reliability(_bins(test["models"][name]), model_label(name, statistics)),
        )
        for place, name in enumerate(plotted)
    ]
    rows = (
        {
            "Model": label,
            "Confidence, %": cell(confidence, "percent"),
            f"{unit.title()}s": size,
            "Accuracy, %": cell(accuracy, "accuracy"),
        }
        for label, model in models.items()
        for confidence, size, accuracy in _bins(model)
    )
    yield Table.from_rows("reliability", "Accuracy in each bin of confidence.", rows, most_open=0)


def _bins(scores: Record) -> list[tuple[float, int, Record]]:
    bins = zip(scores["reliability"], scores["accuracy_by_bin"], strict=True)
    return [(confidence, size, accuracy) for (confidence, _, size), accuracy in bins]
