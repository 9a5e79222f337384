"""Which model, how good, how sure, compared with what, and what limits that."""

from collections.abc import Iterator

from acnegrade.blocks import (
    Block,
    Cautions,
    format_estimate,
    format_interval,
    format_number,
    format_percent,
    model_label,
    worst_first,
)
from acnegrade.evaluation.intervals import FEWEST_SUBJECTS
from acnegrade.report.findings import (
    NO_TEST,
    baseline_score,
    cohort_findings,
    describe_counting,
    describe_leaks,
    severe_grades,
)
from acnegrade.report.results import CohortResults
from acnegrade.report.sections.guards import describe_outcomes
from acnegrade.report.tables import holm_test
from acnegrade.store.records import Record

MOST_SHOWN = 5  # of the limits; the others start folded


def answer_blocks(results: CohortResults) -> Iterator[Block]:
    yield from _at_home(results) if results.statistics["test"] else [NO_TEST]
    yield from _elsewhere(results)
    yield results.origin
    findings = worst_first(cohort_findings(results))
    yield Cautions("What limits these results, worst first", findings, MOST_SHOWN)


def describe_leader(results: CohortResults) -> str:
    """Say why the report is about this model where none was declared, and how its rival does."""
    leader, validation = results.leader, results.statistics["validation"]
    pairs = {
        frozenset((p["first"], p["second"])): p for p in results.statistics["test"]["comparisons"]
    }
    against = (pairs.get(frozenset((leader, rival))) for rival in results.ranking)
    is_chosen = validation and not validation["tested_in_other_folds"]
    how = "did best on validation" if is_chosen else "comes first in `run`"
    compared = next((_comparison(results, pair) for pair in against if pair), "")
    return f"With no primary comparison, the report is about {leader}, which {how}. {compared}"


def _at_home(results: CohortResults) -> Iterator[str]:
    statistics, leader = results.statistics, results.leader
    test, unit = statistics["test"], statistics["unit"]
    metrics = test["models"][leader]["metrics"]
    text = (
        f"{model_label(leader, statistics)} gives the reference grade for "
        f"{format_number(metrics['accuracy']['value'], 'accuracy')}% of {test['units']} test "
        f"{unit}s (95% interval {format_interval(metrics['accuracy'], 'accuracy')}), where "
        f"{baseline_score(test, results.grades)}."
    )
    if test["subjects"] >= FEWEST_SUBJECTS:
        text += f" Its kappa is {format_estimate(metrics['kappa'], 'kappa')}."
    yield text
    yield from _referral(test["models"][leader]["referral"], results)
    detector = results.models[leader].inputs().detector
    maps = [name for name, found in results.detectors.items() if found.spec.maps]
    density_map = detector if detector in maps else None
    beside = describe_counting(statistics, leader, density_map), describe_leaks(statistics, leader)
    yield from filter(None, beside)
    if results.outcomes:
        yield describe_outcomes(results, leader)
        yield from (_comparison(results, p) for p in test["comparisons"] if p["first"] == leader)
    elif statistics["primary"]:
        primary = _comparison(results, test["comparisons"][0])
        yield f"The declared primary model is {leader}. {primary}"


def _elsewhere(results: CohortResults) -> Iterator[str]:
    for target in results.transfers:
        theirs = target.statistics
        if model := theirs["test"]["models"].get(results.leader):
            kind = "synthetic " * theirs["synthetic"] + theirs["unit"]
            scale = ", on another scale" * (target.grades != results.grades)
            yield (
                f"Frozen, on {theirs['test']['units']} {kind}s of {target.name}{scale}, "
                f"{results.leader} scores {format_percent(model['metrics']['accuracy'])}, where "
                f"{baseline_score(theirs['test'], target.grades)}."
            )


def _referral(scores: Record, results: CohortResults) -> Iterator[str]:
    if scores["sensitivity"] and scores["specificity"]:
        yield (
            f"It finds {scores['severe'] - scores['missed']} of the {scores['severe']} "
            f"{results.statistics['unit']}s that are {severe_grades(results.grades)}, and so need "
            f"a clinician. Its sensitivity is {format_percent(scores['sensitivity'])}, and "
            f"its specificity {format_percent(scores['specificity'])}."
        )


def _comparison(results: CohortResults, pair: Record) -> str:
    statistics = results.statistics
    rival = model_label(pair["second" if pair["first"] == results.leader else "first"], statistics)
    text = (
        f"Against {rival}, the difference in accuracy is "
        f"{_difference(results, pair, statistics['test'])}"
    )
    if everything := statistics["with_leaked"]:
        same = everything["comparisons"][statistics["test"]["comparisons"].index(pair)]
        text += f" With the leaked photos it is {_difference(results, same, everything)}"
    return text


def _difference(results: CohortResults, pair: Record, scores: Record) -> str:
    difference = pair["differences"]["accuracy"]
    if pair["first"] != results.leader:
        value, low, high = (-difference[name] for name in ("value", "high", "low"))
        difference = {"value": value, "low": low, "high": high}
    column, title = holm_test(scores)
    p = pair[column]
    verdict = (
        "no clear difference" if p >= 0.05 else "better" if difference["value"] > 0 else "worse"
    )
    points = format_estimate(difference, "accuracy")
    return f"{points} points: {verdict} ({title}: {format_number(p, 'p')})."
