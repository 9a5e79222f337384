"""The frozen models on another cohort."""

from collections.abc import Iterator

from acnegrade.blocks import Block, Cell, Heading, Table, cell
from acnegrade.report.results import CohortResults
from acnegrade.report.sections.data import characteristics_table
from acnegrade.report.sections.models import gate_plots
from acnegrade.report.sections.referral import referral_blocks
from acnegrade.report.sections.scores import accuracy_blocks, calibration_blocks, count_blocks
from acnegrade.report.tables import confusion_table, main_models, pairs_table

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


def transfer_blocks(home: CohortResults, target: CohortResults) -> Iterator[Block]:
    """Yield the results of `home`'s models on one of its `transfers`."""
    statistics = target.statistics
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
    yield characteristics_table(statistics)
    yield from accuracy_blocks(statistics, f"{test['units']} {unit}s, with 95% intervals.")
    yield pairs_table("comparisons", test, statistics)
    yield confusion_table("confusion", models, target.grades)
    yield Heading("Referral")
    plotted = [name for name in home.plotted if name in test["models"]][:1]
    yield from referral_blocks(statistics, target.guards, plotted)
    yield from count_blocks(statistics, plotted)
    yield from calibration_blocks(
        statistics, [n for n in plotted if home.models[n].graded_confidence]
    )
    yield Heading("Diagnostics")
    rows = (
        {"Model": name, "Cohort": place.name, **_diagnostics(place, name)}
        for name in test["models"]
        for place in (home, target)
        if name in place.guards
    )
    caption = "What the models saw at home and here, photo by photo."
    yield Table.from_rows("diagnostics", caption, rows)
    yield from gate_plots("gate", statistics, target.grades)


def _diagnostics(results: CohortResults, model: str) -> dict[str, Cell]:
    found, guards = results.statistics["diagnostics"].get(model) or {}, results.guards[model]
    cells = {title: cell(found.get(key), kind) for key, (title, kind) in DIAGNOSTICS.items()}
    return cells | {"Flagged, %": cell(guards["none"]["flagged"]["value"], "percent")}
