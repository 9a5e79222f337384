"""For bundles that were made elsewhere: what they saw before, what they skip, and their cards."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from acnegrade.blocks import (
    Block,
    Heading,
    Table,
    cell,
    heading,
    in_percent,
    with_span,
    worst_first,
)
from acnegrade.report.card import AT_THE_SITE, PRECISION, CardPart, ModelCard, escaped
from acnegrade.report.findings import baseline_score, cohort_findings
from acnegrade.report.methods_text import paragraph
from acnegrade.report.results import CohortResults
from acnegrade.report.sections.provenance import software
from acnegrade.report.tables import MAIN
from acnegrade.store.records import Record
from acnegrade.text import counted

MOST_LIMITS = 5  # in the card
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


def _skipped(outcomes: Record) -> str:
    statuses = outcomes["statuses"]
    text = (
        f"Of {counted(outcomes['photos'], 'photo')} it refused {statuses['retake']}, could not "
        f"read {statuses['unreadable']} and deferred {statuses['deferred']}."
    )
    if statuses["retake"] or statuses["unreadable"]:
        overall = in_percent(outcomes["accuracy_of_all"])
        text += f" If those without a grade count as wrong, its accuracy is {overall}."
    return text


def _seen_before(outcomes: Record) -> str:
    if not outcomes["knows_its_photos"]:
        return "It cannot tell which photos it was trained on."
    return f"It was trained on {len(outcomes['trained_on']) or 'none'} of the table's photos."


def in_brief(results: CohortResults, name: str) -> str:
    outcomes = results.outcomes[name]
    text = f"{_skipped(outcomes)} {_seen_before(outcomes)}"
    if unfair := len(results.left_out) + results.statistics["test"]["photos"] - outcomes["photos"]:
        text += f" Training photos and others of their subjects, {unfair} in all, are left out."
    return text


def refusals(results: CohortResults) -> Iterator[Block]:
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


def methods(results: CohortResults, folder: Path) -> Iterator[Block]:
    """They are written into the folder too, with the leading bundle's card."""
    reasons = Counter(results.left_out.values())
    paragraphs = [
        f"Of {results.intake['listed']} listed photos, {results.statistics['test']['photos']} were "
        f"scored, against grades of {', '.join(results.grades)}. "
        + "".join(f"Left out as {why}: {photos}. " for why, photos in reasons.items())
        + "The models were frozen beforehand, and this evaluation fitted nothing.",
        *(
            " ".join(filter(None, [f"{name}.", card.says("Model"), card.says(PRECISION)]))
            + f" Its training data: {card.says('Data') or 'not stated.'}"
            for name, card in results.cards.items()
        ),
        paragraph("evaluation", results.statistics, True),
    ]
    card = _evaluated(results)
    (folder / f"{results.name}_methods.txt").write_text("\n\n".join(paragraphs) + "\n", "utf-8")
    (folder / f"{results.name}_model_card.md").write_text(str(card), "utf-8")
    yield from paragraphs
    caption = f"The model card of {results.leader}. All but its first row came with the bundle."
    yield card.table(caption)


def _evaluated(results: CohortResults) -> ModelCard:
    test, name = results.statistics["test"], results.leader
    metrics = test["models"][name]["metrics"]
    sentences = [
        f"Evaluated on {test['units']} {results.statistics['unit']}s of {test['subjects']} "
        f"subjects of {results.name}, with 95% intervals.",
        *(f"{heading(m)}: {with_span(metrics[m], m)}." for m in MAIN if m in metrics),
        f"For comparison, {baseline_score(test, results.grades)}.",
        in_brief(results, name),
        *worst_first(cohort_findings(results))[:MOST_LIMITS],
    ]
    text = escaped(" ".join(sentences).strip())
    return results.cards[name].updated([CardPart(AT_THE_SITE, "23a", text)])


def origins(results: CohortResults) -> Iterator[Block]:
    yield software()
    rows = (
        {
            "Model": name,
            "Made by": outcome["made_by"],
            "Folds": ", ".join(map(str, outcome["folds"])),
        }
        | {"Checksum": outcome["checksum"]}
        for name, outcome in results.outcomes.items()
    )
    yield Table.from_rows(
        "bundles", "The bundles, with the checksum in each one's bundle.json.", rows
    )
