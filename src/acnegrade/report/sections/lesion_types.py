"""The counts of each lesion type, against the rater's."""

from collections.abc import Iterator

from acnegrade.pages.blocks import Block, Table, cell
from acnegrade.report.sections.raters import bland_altman
from acnegrade.store.records import Record


def lesion_types(statistics: Record) -> Iterator[Block]:
    """Models that share a detector often give the same counts, and are then shown once."""
    unit, by_model = f"{statistics['unit']}s", statistics.get("lesion_types", {})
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
        bland_altman(
            f"type_{number}",
            f"{name}: {model.partition(',')[0]} minus rater",
            {**errors, "points": [(found, true) for true, found in errors["points"]]},
        )
        for number, (model, name, errors) in enumerate(scored, start=1)
    ]
