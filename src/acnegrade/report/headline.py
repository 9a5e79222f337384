"""The table that ends a run."""

from acnegrade.report.numbers import NOTHING, heading, model_label, number, span
from acnegrade.report.results import CohortResults
from acnegrade.store.records import Record

SHOWN = ("accuracy", "kappa", "macro_f1", "count_mae")
WITH_INTERVAL = ("accuracy", "kappa")


def headline(results: CohortResults) -> str:
    statistics = results.statistics
    origin = "SYNTHETIC " if statistics["synthetic"] else ""
    text = (
        f"{results.name}: {statistics['test']['photos']} {origin}test photos, with 95% intervals\n"
    )
    text += _table(statistics["test"], statistics)
    if clean := statistics["unleaked"]:
        text += f"\nThe {clean['photos']} of them whose subject or duplicate was not trained on\n"
        text += _table(clean, statistics)
    return text


def _table(scores: Record, statistics: Record) -> str:
    rows = [["Model", *map(heading, SHOWN)]]
    for name, model in scores["models"].items():
        cells = [model_label(name, statistics)]
        for metric in SHOWN:
            estimate = model["metrics"].get(metric)
            cells.append(number(estimate["value"], metric) if estimate else NOTHING)
            if metric in WITH_INTERVAL:
                cells[-1] += f" ({span(estimate, metric)})"
        rows.append(cells)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join(lines) + "\n"
