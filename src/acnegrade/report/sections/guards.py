"""Knowing when not to answer: the bundles' refusals, sets and flags, also under stress."""

from collections.abc import Iterator, Mapping

from acnegrade.blocks import Block, Cell, Heading, Plot, Table, cell, format_percent
from acnegrade.report.figures import line_plot
from acnegrade.report.results import CohortResults
from acnegrade.store.records import Record
from acnegrade.text import counted

BRANCHES = {"guarded": "Guarded, %", "unguarded": "Unguarded, %", "global": "Global branch, %"}
STATUSES = {
    "graded": "Graded",
    "deferred": "Deferred",
    "retake": "Refused",
    "unreadable": "Unreadable",
}
ACCURACIES = {
    "accuracy_not_deferred": "Right if not deferred, %",
    "accuracy_deferred": "Right if deferred, %",
    "accuracy_of_all": "Right of all photos, %",
}


def guard_blocks(results: CohortResults) -> Iterator[Block]:
    ordinary = {name: by_stress["none"] for name, by_stress in results.guards.items()}
    if not ordinary:
        return
    yield (
        f"A bundle's sets of plausible grades aim to cover the true one {results.coverage:.0%} of "
        "the time. A flag comes from the shift monitor or a quality check."
    )
    rows = (
        {"Model": name, "True grade": grade, **_shares(row)}
        for name, scores in ordinary.items()
        for grade, row in zip(("All", *results.grades), (scores, *scores["by_grade"]), strict=True)
    )
    yield Table.from_rows("guards", "Sets, flags, routes and calibration.", rows)
    series = {
        n: [(100 * x, 100 * y) for x, y in scores["accuracy_by_share"]]
        for n, scores in ordinary.items()
    }
    figure = line_plot(series, "Share answered, %", "Accuracy, %", marks=10)
    yield Plot("accuracy_by_share", "Accuracy when only the surest photos are answered.", figure)
    if results.stressed:
        yield Heading("Under stress")
        yield _stress_table(results.stressed)


def outcome_blocks(results: CohortResults) -> Iterator[Block]:
    """Say what became of each photo that bundles from elsewhere were given."""
    yield (
        "A refused or unreadable photo has no grade, so it is in no other section's figures. A "
        "deferred photo has a grade that must not be relied on, and is scored like any other."
    )
    bundles = results.outcomes.items()
    counts = (
        {"Model": name, "Photos": outcome["photos"]}
        | {title: outcome["statuses"][status] for status, title in STATUSES.items()}
        | {"No grade, %": cell(outcome["refused"], "percent")}
        | {"Deferred, %": cell(outcome["deferred"], "percent")}
        | {title: cell(outcome[key], "accuracy") for key, title in ACCURACIES.items()}
        for name, outcome in bundles
    )
    yield Table.from_rows("outcomes", "What became of the photos, and how many were right.", counts)
    reasons = (
        {"Model": name, "Outcome": STATUSES[row["status"]], "Because": row["reason"]}
        | {"Photos": row["photos"]}
        for name, outcome in bundles
        for row in outcome["reasons"]
    )
    yield Table.from_rows("reasons", "The reasons.", reasons)

    yield Heading("Photos that a bundle was trained on")
    yield from (f"{name}: {_seen_before(outcome)}" for name, outcome in bundles)
    yield "A bundle does not recognise a new photo of a patient whom it learnt from."


def describe_outcomes(results: CohortResults, name: str) -> str:
    """Say briefly which photos a bundle gave no grade, deferred, or had seen before."""
    outcomes, statuses = results.outcomes[name], results.outcomes[name]["statuses"]
    text = (
        f"Of {counted(outcomes['photos'], 'photo')} it refused {statuses['retake']}, could not "
        f"read {statuses['unreadable']} and deferred {statuses['deferred']}."
    )
    if statuses["retake"] or statuses["unreadable"]:
        overall = format_percent(outcomes["accuracy_of_all"])
        text += f" If those without a grade count as wrong, its accuracy is {overall}."
    text += f" {_seen_before(outcomes)}"
    if unfair := len(results.left_out) + results.statistics["test"]["photos"] - outcomes["photos"]:
        text += f" Training photos and others of their subjects, {unfair} in all, are left out."
    return text


def _seen_before(outcomes: Record) -> str:
    if not outcomes["knows_its_photos"]:
        return "It cannot tell which photos it was trained on."
    return f"It was trained on {len(outcomes['trained_on']) or 'none'} of the table's photos."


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
    guarded, raw = (scores.get("branches", {}).get(name, {}) for name in ("guarded", "unguarded"))
    return {
        "Photos": scores["photos"],
        "Covered, %": cell(scores["covered"], "percent"),
        "Mean set size": cell(scores["set_size"] and scores["set_size"]["value"]),
        "Flagged, %": cell(scores["flagged"], "percent"),
        "Sent to skin care, %": cell(scores["reassured"], "percent"),
        "Accuracy of the bundle, %": cell(guarded.get("accuracy"), "accuracy"),
        "ECE, raw": cell(raw.get("ece"), "ece"),
        "ECE, in the bundle": cell(guarded.get("ece"), "ece"),
    }
