"""The first screen, for a clinician: how often the model is right, and what limits that."""

from collections.abc import Iterator, Sequence

import numpy as np

from acnegrade.blocks import (
    Block,
    Cautions,
    Cell,
    Plot,
    Severity,
    Table,
    format_estimate,
    format_interval,
    format_number,
    format_percent,
    model_label,
    worst_first,
)
from acnegrade.report.figures import confusion_plot, parity_plot
from acnegrade.report.findings import (
    NO_TEST,
    baseline_score,
    cohort_findings,
    count_referrals,
    describe_leaks,
    severe_grades,
)
from acnegrade.report.results import CohortResults
from acnegrade.report.sections.guards import describe_outcomes
from acnegrade.report.tables import holm_test
from acnegrade.scale import first_severe
from acnegrade.store.records import Record
from acnegrade.text import counted

FEWEST_SHOWN = 5  # of the cautions; of the others, all but the grave ones start folded


def answer_blocks(results: CohortResults) -> Iterator[Block]:
    findings = list(cohort_findings(results))
    grave = sum(finding.severity <= Severity.HARM for finding in findings)
    cautions = Cautions("Before you rely on this", worst_first(findings), max(grave, FEWEST_SHOWN))
    if test := results.statistics["test"]:
        scores = test["models"][results.leader]
        yield from (_result(results, scores), _key_figures(results, scores), cautions)
        yield list(_plots(results, scores))
        yield from filter(None, _further_results(results, scores))
    else:
        yield from (NO_TEST, cautions)
    yield from _elsewhere(results)
    yield results.origin


def _result(results: CohortResults, scores: Record) -> str:
    statistics, accuracy = results.statistics, scores["metrics"]["accuracy"]
    return (
        f"The model “{model_label(results.leader, statistics)}” gives the reference grade for "
        f"{format_number(accuracy['value'], 'accuracy')}% of "
        f"{counted(statistics['test']['units'], 'test ' + statistics['unit'])} (95% interval "
        f"{format_interval(accuracy, 'accuracy')}), where "
        f"{baseline_score(statistics['test'], results.grades)}."
    )


def _key_figures(results: CohortResults, scores: Record) -> Table:
    def share(pairs: Sequence[tuple[int, int]], unit: str) -> Cell:
        part, whole = map(sum, zip(*pairs, strict=True))
        words = f"{part} of {counted(whole, unit)}"
        return Cell(f"{part / whole:.0%}", words, (words,)) if whole else Cell("")

    confusion, unit = np.array(scores["confusion"]), results.statistics["unit"]
    apart = abs(np.subtract(*np.indices(confusion.shape)))
    (referred, routed), severe = count_referrals(results, results.leader), first_severe(len(apart))
    row = {
        "Same grade": share([(confusion[apart == 0].sum(), confusion.sum())], unit),
        "Within one grade": share([(confusion[apart <= 1].sum(), confusion.sum())], unit),
        f"Referred, of {severe_grades(results.grades)}": share(referred[severe:], routed),
        "Referred, of milder grades": share(referred[:severe], routed),
    }
    if (errors := scores["count_errors"]) and "count_mae" in scores["metrics"]:
        error = scores["metrics"]["count_mae"]["value"]
        lesions = sum(grade["units"] * (grade["true_mean"] or 0) for grade in errors["by_grade"])
        usual = f"a {unit} has {lesions / errors['units']:.0f} on average"
        row["Average error of the count"] = Cell(f"{error:.1f} lesions", usual, (error,))
    return Table.from_rows("key_figures", "", [row])


def _plots(results: CohortResults, scores: Record) -> Iterator[Plot]:
    label, unit = model_label(results.leader, results.statistics), results.statistics["unit"]
    caption = f"Test {unit}s by grade. Along the blue diagonal, the model is right."
    yield Plot("confusion", caption, confusion_plot(scores["confusion"], results.grades, label))
    if errors := scores["count_errors"]:
        caption = f"Lesions in each test {unit}. Below the line, the model counts too few."
        yield Plot(f"counts_{results.leader}", caption, parity_plot(errors["points"], label))


def _further_results(results: CohortResults, scores: Record) -> Iterator[str]:
    statistics, leader, referral = results.statistics, results.leader, scores["referral"]
    test, counts = statistics["test"], scores["count_errors"] or {}
    figures = {
        "grades (weighted kappa)": scores["metrics"]["kappa"],
        "counts (ICC)": counts.get("icc"),
    }
    known = {what: it for what, it in figures.items() if it and it["low"] is not None}
    if agreement := [f"{format_estimate(it, 'score')} for {what}" for what, it in known.items()]:
        yield f"Where 1 is perfect, it agrees with the reference at {' and '.join(agreement)}."
    if referral["sensitivity"] and referral["specificity"]:
        yield (
            f"By its grade alone, it finds acne that is {severe_grades(results.grades)} with a "
            f"sensitivity of {format_percent(referral['sensitivity'])} and a specificity of "
            f"{format_percent(referral['specificity'])}."
        ) + " In use, it also refers the photos that it is unsure of." * (leader in results.guards)
    yield describe_leaks(statistics, leader)
    if results.outcomes:
        yield describe_outcomes(results, leader)
    if statistics["primary"]:
        pairs = test["comparisons"] if results.outcomes else test["comparisons"][:1]
        yield from (_comparison(statistics, pair) for pair in pairs if pair["first"] == leader)
    elif len(results.models) > 1:
        how = "did best on validation" if results.is_chosen else "comes first in `run`"
        yield f"Of the {len(results.models)} models, this one is shown because it {how}."


def _elsewhere(results: CohortResults) -> Iterator[str]:
    for target in results.transfers:
        theirs = target.statistics
        if model := theirs["test"]["models"].get(results.leader):
            kind = "synthetic " * theirs["synthetic"] + theirs["unit"]
            scale = ", on another scale" * (target.grades != results.grades)
            yield (
                f"Unchanged, on {theirs['test']['units']} {kind}s of {target.name}{scale}, "
                f"it is right for {format_percent(model['metrics']['accuracy'])}, where "
                f"{baseline_score(theirs['test'], target.grades)}."
            )


def _comparison(statistics: Record, pair: Record) -> str:
    gain, (column, title) = pair["differences"]["accuracy"], holm_test(statistics["test"])
    verdict = "better" if gain["value"] > 0 else "worse"
    return (
        f"It is {'not clearly different from' if pair[column] >= 0.05 else verdict + ' than'} the "
        f"model “{model_label(pair['second'], statistics)}”: the difference in accuracy is "
        f"{format_estimate(gain, 'accuracy')} points ({title}: {format_number(pair[column], 'p')})."
    )
