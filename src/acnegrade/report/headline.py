"""The table that ends a run."""

from acnegrade.report.numbers import NOTHING, heading, model_label, number, span
from acnegrade.report.results import CohortResults

SHOWN = ("accuracy", "kappa", "macro_f1", "count_mae")
WITH_INTERVAL = ("accuracy", "kappa")


def headline(results: CohortResults) -> str:
    statistics = results.statistics
    test = statistics["test"]
    rows = [["Model", *map(heading, SHOWN)]]
    for name, model in test["models"].items():
        cells = [model_label(name, statistics)]
        for metric in SHOWN:
            estimate = model["metrics"].get(metric)
            cells.append(number(estimate["value"], metric) if estimate else NOTHING)
            if metric in WITH_INTERVAL:
                cells[-1] += f" ({span(estimate, metric)})"
        rows.append(cells)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    origin = "SYNTHETIC " if statistics["synthetic"] else ""
    title = f"{results.name}: {test['photos']} {origin}test photos, with 95% intervals"
    return "\n".join([title, *lines]) + "\n"
