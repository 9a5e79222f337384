"""The frozen models on another cohort."""

from collections.abc import Iterator

from acnegrade.blocks import Block, Heading, Table, cell
from acnegrade.report.results import CohortResults
from acnegrade.report.sections.data import characteristics
from acnegrade.report.sections.models import gate_plots
from acnegrade.report.sections.referral import referral
from acnegrade.report.sections.scores import accuracy_plot, calibration, counts
from acnegrade.report.tables import (
    confusion_table,
    gains_table,
    main_models,
    pairs_table,
    scores_table,
    with_baseline,
)

COMBINED = {
    "mean": "mean probability",
    "highest": "highest grade",
    "summed_count": "highest grade, or for models that only count, by summed count",
}
DIAGNOSTICS = {
    "lesion_size": ("Lesion size, pixels", "amount"),
    "boxes_per_view": ("Boxes per view", "amount"),
    "over_max_lesions": ("Views over K_max, %", "percent"),
    "gate": ("Mean gate", "amount"),
    "correction": ("Mean ‖g·Δz‖", "amount"),
    "agrees_with_count_rule": ("Agrees with the count rule, %", "percent"),
}


def transfer(home: CohortResults, target: CohortResults) -> Iterator[Block]:
    statistics = home.transfers[target.name]
    test, source, unit = statistics["test"], statistics["source"], statistics["unit"]
    models = main_models(test, statistics)
    text = (
        "Nothing was fitted to this cohort. Each photo is judged by the mean of those folds that "
        "were not trained on a duplicate of it."
    )
    if barred := target.intake["used"] - test["photos"]:
        text += f" That leaves out {barred} of its {target.intake['used']} photos."
    if statistics["unit"] == "visit" and test["units"] < test["photos"]:
        text += (
            f" A visit's views are combined by {COMBINED[statistics['combine']]}; its true grade "
            "is the highest of theirs."
        )
    if home.grades != target.grades:
        mapped = zip(home.grades, source["mapping"], strict=True)
        pairs = ", ".join(f"{ours} as {target.grades[place]}" for ours, place in mapped)
        text += (
            f" The scales differ, and the config reads {pairs}. Errors mix the change of photos "
            "with that of the scale."
        )
    yield text
    yield from characteristics(statistics)
    caption = f"{test['units']} {unit}s, with 95% intervals."
    yield scores_table("results", caption, with_baseline(test, statistics))
    yield accuracy_plot(statistics)
    yield gains_table(test, statistics)
    yield pairs_table("comparisons", test, statistics, most_open=3)
    yield confusion_table("confusion", models, target.grades, folded=True)
    yield Heading("Referral")
    plotted = [name for name in home.plotted if name in test["models"]][:1]
    yield from referral(statistics, home.transfer_guards[target.name], plotted)
    yield from counts(statistics, plotted)
    yield from calibration(statistics, [n for n in plotted if home.models[n].graded_confidence])
    yield Heading("Diagnostics")
    places = [
        (home.name, home.statistics, home.guards),
        (target.name, statistics, home.transfer_guards[target.name]),
    ]
    rows = (
        {"Model": name, "Cohort": cohort}
        | {
            t: cell((scores["diagnostics"].get(name) or {}).get(k), kind)
            for k, (t, kind) in DIAGNOSTICS.items()
        }
        | {"Flagged, %": cell(guards[name]["none"]["flagged"]["value"], "percent")}
        for name in test["models"]
        for cohort, scores, guards in places
        if name in guards
    )
    yield Table.from_rows(
        "diagnostics", "What the models saw at home and here, photo by photo.", rows
    )
    yield from gate_plots("gate", statistics, target.grades)
