"""Results by subgroup, and what the skin masks keep of each tone."""

from collections.abc import Iterator

import polars as pl

from acnegrade.evaluation.subgroups import TONE, TONES, UNKNOWN, tone_of
from acnegrade.pages.blocks import Block, Heading, Plot, Table, cell
from acnegrade.pages.numbers import model_label
from acnegrade.report.figures import Line, forest
from acnegrade.report.results import CohortResults
from acnegrade.report.tables import MAIN, PROBABILISTIC, metric_cells
from acnegrade.store.records import Record

MOST_LINES = 40
KEPT = (pl.sum("lesions_kept") / pl.sum("lesions")).fill_nan(None)


def subgroups(statistics: Record, leader: str) -> Iterator[Block]:
    """The `leader` gets a plot."""
    groups, unit = statistics["subgroups"], f"{statistics['unit'].title()}s"
    if leader in groups[0]["models"]:
        yield (
            f"The {TONE} is the individual typology angle of the photo's skin. Lighting, white "
            "balance and redness affect it, so it is no Fitzpatrick type. Groups differ in their "
            "mix of grades, so the table gives what each one's commonest grade would score."
        )
        lines = [
            Line(
                f"{g['column']}: {g['level']} (n = {g['units']})"[-60:],
                g["models"][leader]["accuracy"],
            )
            for g in groups[-MOST_LINES:]
        ]
        overall = 100 * statistics["test"]["models"][leader]["metrics"]["accuracy"]["value"]
        caption = (
            f"{model_label(leader, statistics)} by subgroup, with 95% intervals. The line is its "
            "overall accuracy."
        )
        yield Plot("subgroups", caption, forest(lines, "Accuracy, %", overall))
    rows = (
        {"Model": model_label(name, statistics), "Column": group["column"], "Level": group["level"]}
        | {unit: group["units"], "Subjects": group["subjects"]}
        | {"Commonest grade, %": cell(group["commonest"], "accuracy")}
        | metric_cells(group["models"][name], MAIN + PROBABILISTIC)
        for name in groups[0]["models"]
        for group in groups
    )
    yield Table.of("subgroups", "Every metric of every model, by subgroup.", rows, most_open=0)


def masks(results: CohortResults) -> Iterator[Block]:
    quality = results.frame("quality")
    tones = quality.select("photo", tone=pl.Series([tone_of(angle) for angle in quality["ita"]]))
    rows = [
        {
            "Mask": name,
            "Estimated tone": tone,
            "Photos": len(its),
            "Median coverage, %": cell(its.select(pl.median("coverage")).item(), "percent"),
            "Lesions kept, %": cell(its.select(KEPT).item(), "percent"),
            "With almost no skin": its["little_skin"].sum(),
        }
        for name, measured in results.masks.items()
        for tone in ["all", *TONES, UNKNOWN]
        if len(
            its := measured if tone == "all" else measured.join(tones.filter(tone=tone), "photo")
        )
    ]
    if rows:
        yield Heading("Skin masks")
        caption = (
            "The mask's colour thresholds can reject inflamed and very dark skin, and keep brown "
            "hair. It affects the global branch only."
        )
        yield Table.of("masks", caption, rows)
