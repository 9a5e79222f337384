"""The models' results on the test photos."""

from collections.abc import Iterator
from dataclasses import replace

from acnegrade.pages.blocks import Block, Cell, Heading, Plot, Table, cell
from acnegrade.pages.numbers import heading, in_unit, number
from acnegrade.report.alarms import always
from acnegrade.report.figures import Line, forest
from acnegrade.report.results import CohortResults
from acnegrade.report.sections.agreement import calibration, counts
from acnegrade.report.sections.answer import leaders_standing
from acnegrade.report.tables import (
    MAIN,
    PROBABILISTIC,
    confusion_table,
    gains_table,
    main_models,
    pairs_table,
    scores_table,
    with_baseline,
)
from acnegrade.store.records import Record


def scores(results: CohortResults) -> Iterator[Block]:
    statistics = results.statistics
    if statistics["test"]:
        yield from _overall(results)
    if statistics["with_leaked"]:
        yield from _with_leaked(results)
    if statistics["test"]:
        yield from _in_detail(results)
    if statistics["validation"]:
        yield from _choices(results)


def _overall(results: CohortResults) -> Iterator[Block]:
    statistics, test = results.statistics, results.statistics["test"]
    caption = (
        f"{test['units']} test {statistics['unit']}s"
        f"{' that are not leaked' * bool(statistics['with_leaked'])}. With each figure is its 95% "
        f"interval, which treats each of the {test['subjects']} subjects as one observation. Kappa "
        "has quadratic weights."
    )
    yield scores_table("results", caption, with_baseline(test, statistics))
    yield accuracy_plot(statistics)
    yield gains_table(test, statistics)
    if not statistics["primary"] and len(results.models) > 1:
        yield leaders_standing(results)
    yield pairs_table("comparisons", test, statistics)


def _with_leaked(results: CohortResults) -> Iterator[Block]:
    statistics, everything = results.statistics, results.statistics["with_leaked"]
    models = main_models(everything, statistics)
    yield Heading("With the leaked photos")
    caption = (
        f"No test, and only for comparison with papers on the given splits: of these "
        f"{everything['photos']} photos, {len(results.audit['leaked'])} have a duplicate or their "
        "subject among those that were trained on."
    )
    yield scores_table("with_leaked", caption, with_baseline(everything, statistics))
    errors = scores_table("with_leaked_calibration", "Their calibration.", models, PROBABILISTIC)
    yield replace(errors, folded=True)
    yield pairs_table("with_leaked_comparisons", everything, statistics, most_open=0)
    yield confusion_table("with_leaked_confusion", models, results.grades, folded=True)


def _in_detail(results: CohortResults) -> Iterator[Block]:
    statistics = results.statistics
    models = main_models(statistics["test"], statistics)
    yield Heading("By grade")
    yield confusion_table("confusion", models, results.grades)
    yield from counts(statistics, results.plotted)
    sure = [name for name in results.plotted if results.models[name].graded_confidence]
    yield from calibration(statistics, sure)
    yield from _seeds(models)


def accuracy_plot(statistics: Record) -> Plot:
    test = statistics["test"]
    models, guess = main_models(test, statistics), test["baseline"]["metrics"]["accuracy"]["value"]
    lines = [Line(label, model["metrics"]["accuracy"]) for label, model in models.items()]
    figure = forest(lines, f"Accuracy on test {statistics['unit']}s, %", 100 * guess)
    baseline = always(test, statistics["scale"]["grades"])
    return Plot("results", f"Accuracy, with 95% intervals. The line is for {baseline}.", figure)


def _seeds(models: dict[str, Record]) -> Iterator[Block]:
    def spread(values: Record, metric: str) -> Cell:
        text = f"{number(values['seed_mean'], metric)} ± {number(values['seed_sd'], metric)}"
        unrounded = (in_unit(values[name], metric) for name in ("seed_mean", "seed_sd"))
        return Cell(text, values=(" ± ".join(map(str, unrounded)),))

    rows = [
        {
            "Model": label,
            "Together, %": cell(metrics["accuracy"]["value"], "accuracy"),
            "Each seed, %": ", ".join(
                number(v, "accuracy") for v in metrics["accuracy"]["seed_values"]
            ),
            **{heading(metric): spread(metrics[metric], metric) for metric in MAIN[:4]},
        }
        for label, model in models.items()
        if len(model["seeds"]) > 1 and (metrics := model["metrics"])
    ]
    if rows:
        yield Heading("Single seeds")
        caption = "The seeds' average against each seed, and their mean ± sample SD."
        yield Table.from_rows("seeds", caption, rows)


def _choices(results: CohortResults) -> Iterator[Block]:
    validation = results.statistics["validation"]
    yield Heading("Validation")
    advice = "Choose settings by this table, not by the test photos."
    if shared := validation["tested_in_other_folds"]:
        advice = (
            f"Other folds test {shared} of them: a setting chosen by this table, or by a "
            "detector's best confidence, has seen test labels."
        )
    caption = (
        f"{validation['photos']} photos. A head's epoch, or a grader's form, was chosen with "
        f"them, so they flatter it. {advice}"
    )
    yield scores_table("validation", caption, with_baseline(validation, results.statistics))
