"""Knowing when not to answer: the bundles' sets and flags, on ordinary photos and under stress."""

from collections.abc import Iterator, Mapping

from acnegrade.blocks import Block, Cell, Heading, Plot, Table, cell
from acnegrade.report.figures import curves
from acnegrade.report.results import CohortResults
from acnegrade.store.records import Record

BRANCHES = {"guarded": "Guarded, %", "unguarded": "Unguarded, %", "global": "Global branch, %"}


def guards(results: CohortResults) -> Iterator[Block]:
    ordinary = {name: by_stress["none"] for name, by_stress in results.guards.items()}
    if not ordinary:
        return
    tried = "fold's bundle on its own" if results.audit["folds"] else "bundle on the"
    yield (
        f"Each {tried} test photos. Its sets of plausible grades aim to hold the true one "
        f"{results.coverage:.0%} of the time. The second table shows whether they do so in each "
        "grade. A flag comes from the shift monitor or a quality check. Routes follow the "
        "bundle's own rules."
    )
    rows = (
        {
            "Model": name,
            **_shares(scores),
            "Accuracy of the bundle, %": cell(
                scores["branches"]["guarded"]["accuracy"], "accuracy"
            ),
            "ECE, raw": cell(scores["branches"]["unguarded"]["ece"], "ece"),
            "ECE, in the bundle": cell(scores["branches"]["guarded"]["ece"], "ece"),
        }
        for name, scores in ordinary.items()
    )
    yield Table.from_rows("guards", "Sets, flags and calibration.", rows)
    by_grade = (
        {"Model": name, "True grade": grade, **_shares(row)}
        for name, scores in ordinary.items()
        for grade, row in zip(results.grades, scores["by_grade"], strict=True)
    )
    yield Table.from_rows(
        "guards_by_grade", "Sets, flags and routes by true grade.", by_grade, most_open=12
    )
    series = {
        n: [(100 * x, 100 * y) for x, y in scores["accuracy_by_share"]]
        for n, scores in ordinary.items()
    }
    figure = curves(series, "Share answered, %", "Accuracy, %", marks=10)
    yield Plot("accuracy_by_share", "Accuracy when only the surest photos are answered.", figure)
    if results.stressed:
        yield Heading("Under stress")
        yield _stress_table(results.stressed)


def _stress_table(models: Mapping[str, Record]) -> Table:
    rows = (
        {
            "Model": name,
            "Stress": stress,
            "Photos": scores["photos"],
            **{
                title: cell(scores["branches"].get(branch, {}).get("accuracy"), "accuracy")
                for branch, title in BRANCHES.items()
            },
            "Guarded minus global": cell(scores["over_global"] or None, "accuracy"),
            "Flagged, %": cell(scores["flagged"], "percent"),
        }
        for name, by_stress in models.items()
        for stress, scores in by_stress.items()
    )
    caption = (
        "Accuracy if every photo were answered. Guarded, the monitor closes the gate of a model "
        "that has one; other models defer."
    )
    return Table.from_rows("stress", caption, rows)


def _shares(scores: Record) -> dict[str, Cell]:
    return {
        "Photos": scores["photos"],
        "Covered, %": cell(scores["covered"], "percent"),
        "Mean set size": cell(scores["set_size"] and scores["set_size"]["value"]),
        "Flagged, %": cell(scores["flagged"], "percent"),
        "Sent to skin care, %": cell(scores["reassured"], "percent"),
    }
