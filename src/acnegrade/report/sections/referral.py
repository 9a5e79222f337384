"""Who needs a clinician: the grade as a diagnostic test, and whether acting on it would pay."""

from collections.abc import Iterator, Mapping, Sequence

from acnegrade.blocks import Block, NamedRow, Plot, Table, cell, model_label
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
    rows = (
        {
            "Model": label,
            **_shares(model["referral"]),
            "AUC": cell(model["referral"]["auc"], "score"),
        }
        for label, model in models.items()
    )
    caption = f"Referring where the model says {severe}. The AUC goes by the probability of that."
    yield Table.from_rows("referral", caption, rows)
    routed = (
        {"Model": name, **_shares(by_stress["none"]["referral"])}
        for name, by_stress in guards.items()
    )
    caption = (
        "Referring as the bundle does, photo by photo. It also refers where it is in doubt. If a "
        "photo that it asks to be taken again is among the tested ones, that counts as referred."
    )
    yield Table.from_rows("referral_by_route", caption, routed)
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


def _shares(scores: Record) -> NamedRow:
    shares = {title: cell(scores[name], "percent") for name, title in SHARES.items()}
    return {"Missed": scores["missed"], **shares}
