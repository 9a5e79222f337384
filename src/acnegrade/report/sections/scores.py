"""The models' results on the test photos: grades, counts, confidence and ablations."""

from collections.abc import Iterator, Sequence

from acnegrade.blocks import (
    Block,
    Cell,
    Heading,
    Plot,
    Table,
    cell,
    format_number,
    heading,
    in_unit,
    model_label,
)
from acnegrade.report.figures import forest_plot, parity_plot, reliability_plot
from acnegrade.report.findings import baseline_name
from acnegrade.report.results import CohortResults
from acnegrade.report.sections.raters import bland_altman_plot
from acnegrade.report.tables import (
    MAIN,
    PROBABILISTIC,
    confusion_table,
    holm_test,
    main_models,
    metric_cells,
    pairs_table,
    scores_table,
    unit_heading,
    with_baseline,
)
from acnegrade.store.records import Record

ABLATION_METRICS = ("accuracy", "macro_f1", "kappa", "nll")


def score_blocks(results: CohortResults) -> Iterator[Block]:
    statistics = results.statistics
    if test := statistics["test"]:
        caption = (
            f"{test['units']} test {statistics['unit']}s"
            f"{' that are not leaked' * bool(statistics['with_leaked'])}. Each 95% interval treats "
            f"each of the {test['subjects']} subjects as one observation. Kappa has quadratic "
            "weights, MAE is the mean absolute error, and the last row is the baseline."
        )
        yield from accuracy_blocks(statistics, caption)
        yield pairs_table("comparisons", test, statistics)
        yield confusion_table("confusion", main_models(test, statistics), results.grades)
        yield from count_blocks(statistics, results.plotted[1:])  # the first screen has the first
        sure = [name for name in results.plotted if results.models[name].graded_confidence]
        yield from calibration_blocks(statistics, sure)
        yield from _seeds(main_models(test, statistics))
    if statistics["with_leaked"]:
        yield from _with_leaked(results)
    if statistics["validation"]:
        yield from _choices(results)


def accuracy_blocks(statistics: Record, caption: str) -> Iterator[Block]:
    """Yield the table of results, with each model's gain on the baseline, and a plot of several."""
    test = statistics["test"]
    models, baseline = (
        main_models(test, statistics),
        baseline_name(test, statistics["scale"]["grades"]),
    )
    gains = {
        model_label(name, statistics): gain for name, gain in test["baseline"]["gains"].items()
    }
    rows = (
        {"Model": label, **metric_cells(scores["metrics"], MAIN)}
        | {"Gain on baseline, points": cell(gains.get(label), "accuracy")}
        for label, scores in with_baseline(test, statistics).items()
    )
    yield Table.from_rows("results", caption, rows)
    if len(models) > 1:
        lines = [(label, model["metrics"]["accuracy"]) for label, model in models.items()]
        guess = 100 * test["baseline"]["metrics"]["accuracy"]["value"]
        figure = forest_plot(lines, f"Accuracy on test {statistics['unit']}s, %", guess)
        yield Plot("results", f"Accuracy, with 95% intervals. The line is for {baseline}.", figure)


def count_blocks(statistics: Record, plotted: Sequence[str]) -> Iterator[Block]:
    models, unit = main_models(statistics["test"], statistics), unit_heading(statistics)
    errors = {
        label: model["count_errors"] for label, model in models.items() if model["count_errors"]
    }
    if not errors:
        return
    yield Heading("Counts")
    caption = "Predicted against true counts."
    yield [
        Plot(f"counts_{name}", caption, parity_plot(errors[label]["points"], label))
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


def calibration_blocks(statistics: Record, plotted: Sequence[str]) -> Iterator[Block]:
    test, unit = statistics["test"], statistics["unit"]
    models = main_models(test, statistics)
    yield Heading("Whether its confidence can be believed")
    is_raw = statistics["validation"] or statistics["source"]
    state = "Before any recalibration" if is_raw else "As the bundles give them"
    caption = (
        f"Errors of the probabilities; lower is better. {state}. A count rule's probabilities are "
        "only its grade, smoothed."
    )
    yield scores_table("calibration", caption, models, PROBABILISTIC)
    caption = f"Reliability, with 95% intervals. Under each point is its number of {unit}s."
    yield [
        Plot(
            f"calibration_{name}" if place else "calibration",
            caption,
            reliability_plot(test["models"][name], model_label(name, statistics)),
        )
        for place, name in enumerate(plotted)
    ]


def ablation_blocks(results: CohortResults) -> Iterator[Block]:
    statistics, test = results.statistics, results.statistics["test"]
    p, title = holm_test(test)
    for parent in dict.fromkeys(pair["second"] for pair in test["ablations"]):
        pairs = {pair["first"]: pair for pair in test["ablations"] if pair["second"] == parent}
        label, seeds = model_label(parent, statistics), len(test["models"][parent]["seeds"])
        rows = (
            {
                "Model": model_label(name, statistics),
                **metric_cells(test["models"][name]["metrics"], ABLATION_METRICS),
                "Change, points": cell(pair and pair["differences"]["accuracy"], "accuracy"),
                title: cell(pair and pair[p], "p"),
            }
            for name, pair in {parent: None, **pairs}.items()
        )
        caption = f"Ablations of {label}. Seeds: {seeds}. Holm's correction runs over this table."
        yield Heading(label)
        yield Table.from_rows(f"ablations_{parent}", caption, rows)
        lines = [
            (model_label(n, statistics), d["differences"]["accuracy"]) for n, d in pairs.items()
        ]
        caption = f"Each ablation minus {label}, with 95% intervals."
        figure = forest_plot(lines, "Change in accuracy, points", 0)
        yield Plot(f"ablations_{parent}", caption, figure)


def lesion_type_blocks(statistics: Record) -> Iterator[Block]:
    """Score the counts of each type. Models that share a detector and its counts are shown once."""
    unit, by_model = f"{statistics['unit']}s", statistics["lesion_types"]
    alike = {
        ", ".join(model for model in by_model if by_model[model] == errors): errors
        for errors in by_model.values()
    }
    scored = [(models, name, errors[name]) for models, errors in alike.items() for name in errors]
    if scored and statistics["synthetic"]:
        yield "These types are drawn. They show that the method works, and not how well on skin."
    rows = (
        {
            "Model": model,
            "Type": name,
            unit.title(): errors["units"],
            "Rater's mean": cell(errors["true_mean"]),
            "Count MAE": cell(errors["mae"]),
            "Model minus rater": cell(errors["bias"]),
            "Limits of agreement": " to ".join(cell(limit).text for limit in errors["limits"]),
            "ICC(2,1)": cell(errors["icc"], "score"),
        }
        for model, name, errors in scored
    )
    caption = f"On the test {unit} whose lesions have types. The ICC is for absolute agreement."
    yield Table.from_rows("lesion_types", caption, rows)
    yield [
        bland_altman_plot(
            f"type_{number}",
            f"{name}: {model.partition(',')[0]} minus rater",
            {**errors, "points": [(found, true) for true, found in errors["points"]]},
        )
        for number, (model, name, errors) in enumerate(scored, start=1)
    ]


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
    yield scores_table("with_leaked_calibration", "Their calibration.", models, PROBABILISTIC)
    yield pairs_table("with_leaked_comparisons", everything, statistics)
    yield confusion_table("with_leaked_confusion", models, results.grades)


def _seeds(models: dict[str, Record]) -> Iterator[Block]:
    def spread(values: Record, metric: str) -> Cell:
        text = " ± ".join(format_number(values[name], metric) for name in ("seed_mean", "seed_sd"))
        unrounded = (in_unit(values[name], metric) for name in ("seed_mean", "seed_sd"))
        return Cell(text, values=(" ± ".join(map(str, unrounded)),))

    rows = [
        {
            "Model": label,
            "Together, %": cell(metrics["accuracy"]["value"], "accuracy"),
            "Each seed, %": ", ".join(
                format_number(v, "accuracy") for v in metrics["accuracy"]["seed_values"]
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
