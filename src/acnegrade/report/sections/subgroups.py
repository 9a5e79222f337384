"""Results by subgroup, and what the skin masks keep."""

from collections.abc import Iterator

import polars as pl

from acnegrade.blocks import Block, Heading, Plot, Table, cell, model_label
from acnegrade.evaluation.subgroups import FEWEST_IN_LEVEL
from acnegrade.report.figures import forest_plot
from acnegrade.report.findings import unknown_skin_tone
from acnegrade.report.results import CohortResults
from acnegrade.report.tables import MAIN, PROBABILISTIC, metric_cells, unit_heading
from acnegrade.store.records import Record

MOST_LINES = 40
KEPT = (pl.sum("lesions_kept") / pl.sum("lesions")).fill_nan(None)


def subgroup_blocks(statistics: Record, leader: str) -> Iterator[Block]:
    """Tabulate every model by subgroup, and plot the `leader`."""
    groups, unit = statistics["subgroups"], unit_heading(statistics)
    if text := unknown_skin_tone(statistics):
        yield text
    if ungrouped := statistics["ungrouped"]:
        yield (
            f"Columns that lack two levels of {FEWEST_IN_LEVEL} test subjects each, and so give no "
            f"subgroups: {', '.join(ungrouped)}."
        )
    if not groups:
        return
    yield (
        f"Levels of under {FEWEST_IN_LEVEL} subjects are pooled as other. Groups differ in their "
        "mix of grades, so the table gives what each one's commonest grade would score."
    )
    if leader in groups[0]["models"]:
        named = (
            (f"{g['column']}: {g['level']} (n = {g['units']})", g) for g in groups[-MOST_LINES:]
        )
        lines = [(label[-60:], group["models"][leader]["accuracy"]) for label, group in named]
        overall = 100 * statistics["test"]["models"][leader]["metrics"]["accuracy"]["value"]
        caption = (
            f"{model_label(leader, statistics)} by subgroup, with 95% intervals. The line is its "
            "overall accuracy."
        )
        yield Plot("subgroups", caption, forest_plot(lines, "Accuracy, %", overall))
    rows = (
        {"Model": model_label(name, statistics), "Column": group["column"], "Level": group["level"]}
        | {unit: group["units"], "Subjects": group["subjects"]}
        | {"Commonest grade, %": cell(group["commonest"], "accuracy")}
        | metric_cells(group["models"][name], MAIN + PROBABILISTIC)
        for name in groups[0]["models"]
        for group in groups
    )
    yield Table.from_rows("subgroups", "Every metric of every model, by subgroup.", rows)


def mask_blocks(results: CohortResults) -> Iterator[Block]:
    rows = [
        {
            "Mask": name,
            "Photos": len(measured),
            "Median coverage, %": cell(measured.select(pl.median("coverage")).item(), "percent"),
            "Lesions kept, %": cell(measured.select(KEPT).item(), "percent"),
            "With almost no skin": measured["little_skin"].sum(),
        }
        for name, measured in results.masks.items()
    ]
    if rows:
        yield Heading("Skin masks")
        caption = (
            "The mask's colour thresholds can reject inflamed and very dark skin, and keep brown "
            "hair. It affects the global branch only."
        )
        yield Table.from_rows("masks", caption, rows)
