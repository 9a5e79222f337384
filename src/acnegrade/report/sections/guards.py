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
    "accuracy_not_deferred": "Not deferred, %",
    "accuracy_deferred": "Deferred, %",
    "accuracy_of_all": "All, with the ungraded as wrong, %",
}


def guard_blocks(results: CohortResults) -> Iterator[Block]:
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
        for name, outcome in bundles
    )
    yield Table.from_rows("outcomes", "What became of each photo.", counts)
    accuracies = (
        {"Model": name}
        | {title: cell(outcome[key], "accuracy") for key, title in ACCURACIES.items()}
        for name, outcome in bundles
    )
    yield Table.from_rows("accuracy_by_outcome", "Accuracy, photo by photo.", accuracies)
    reasons = (
        {"Model": name, "Outcome": STATUSES[row["status"]], "Because": row["reason"]}
        | {"Photos": row["photos"]}
        for name, outcome in bundles
        for row in outcome["reasons"]
    )
    yield Table.from_rows("reasons", "The reasons.", reasons, most_open=12)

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
    return {
        "Photos": scores["photos"],
        "Covered, %": cell(scores["covered"], "percent"),
        "Mean set size": cell(scores["set_size"] and scores["set_size"]["value"]),
        "Flagged, %": cell(scores["flagged"], "percent"),
        "Sent to skin care, %": cell(scores["reassured"], "percent"),
    }
