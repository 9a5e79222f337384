"""Who needs a clinician: the grade as a diagnostic test, and whether acting on it would pay."""

from collections.abc import Iterator, Mapping, Sequence

from acnegrade.blocks import Block, Plot, Table, cell, model_label
from acnegrade.report.figures import decision_curve_plot
from acnegrade.report.findings import severe_grades
from acnegrade.report.tables import main_models
from acnegrade.store.records import Record

SHARES = {
    "sensitivity": "Sensitivity, %",
    "specificity": "Specificity, %",
    "ppv": "PPV, %",
    "npv": "NPV, %",
}


def referral_blocks(
    statistics: Record, guards: Mapping[str, Record], plotted: Sequence[str]
) -> Iterator[Block]:
    test, unit = statistics["test"], statistics["unit"]
    severe, models = severe_grades(statistics["scale"]["grades"]), main_models(test, statistics)
    cases = next(iter(models.values()))["referral"]["severe"]
    yield (
        f"Acne that is {severe} needs a clinician. That is so for {cases} of the {test['units']} "
        f"test {unit}s. The predictive values (PPV and NPV) hold only where it is about as common."
    )
    by_grade = [(label, "by its grade", model["referral"]) for label, model in models.items()]
    in_use = [(name, "as in use", scores["none"]["referral"]) for name, scores in guards.items()]
    rows = (
        {"Model": label, "Refers": how, "Missed": scores["missed"]}
        | {title: cell(scores[name], "percent") for name, title in SHARES.items()}
        | {"AUC": cell(scores.get("auc"), "score")}
        for label, how, scores in by_grade + in_use
    )
    caption = (
        f"By its grade, a model refers what it calls {severe}; the AUC goes by the probability of "
        "that. In use, it goes photo by photo, and also refers where it is in doubt. A tested "
        "photo that it asks to be taken again counts as referred."
    )
    yield Table.from_rows("referral", caption, rows)
    if 0 < cases < test["units"] and plotted:
        series = {
            model_label(n, statistics): test["models"][n]["referral"]["net_benefit"]
            for n in plotted
        }
        caption = (
            "Decision curve. At a threshold of 20%, one right referral is worth four needless "
            "ones. A model helps where its curve lies above both grey lines."
        )
        yield Plot("decision_curve", caption, decision_curve_plot(series, cases / test["units"]))
