"""Each ablation against the model that it changes."""

from collections.abc import Iterator

from acnegrade.pages.blocks import Block, Heading, Plot, Table, cell
from acnegrade.pages.numbers import model_label
from acnegrade.report.figures import Line, forest
from acnegrade.report.results import CohortResults
from acnegrade.report.tables import holm_test, metric_cells

SHOWN = ("accuracy", "macro_f1", "kappa", "nll")


def ablations(results: CohortResults) -> Iterator[Block]:
    statistics, test = results.statistics, results.statistics["test"]
    p, title = holm_test(test)
    for parent in dict.fromkeys(pair["second"] for pair in test["ablations"]):
        pairs = {pair["first"]: pair for pair in test["ablations"] if pair["second"] == parent}
        label, seeds = model_label(parent, statistics), len(test["models"][parent]["seeds"])
        rows = (
            {
                "Model": model_label(name, statistics),
                **metric_cells(test["models"][name]["metrics"], SHOWN),
                "Change, points": cell(pair and pair["differences"]["accuracy"], "accuracy"),
                title: cell(pair and pair[p], "p"),
            }
            for name, pair in {parent: None, **pairs}.items()
        )
        caption = f"Ablations of {label}. Seeds: {seeds}. Holm's correction runs over this table."
        yield Heading(label)
        yield Table.from_rows(f"ablations_{parent}", caption, rows)
        lines = [
            Line(model_label(n, statistics), pair["differences"]["accuracy"])
            for n, pair in pairs.items()
        ]
        caption = f"Each ablation minus {label}, with 95% intervals."
        yield Plot(f"ablations_{parent}", caption, forest(lines, "Change in accuracy, points", 0))
