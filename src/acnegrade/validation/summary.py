"""An evaluation's headline: as text for the terminal, and as figures for evaluation.json."""

from collections import Counter

from acnegrade.errors import NOTICE
from acnegrade.pages.numbers import number, with_span
from acnegrade.report.bundle_limits import bundle_limits
from acnegrade.report.bundle_results import BundleResults
from acnegrade.report.cautions import cautions
from acnegrade.report.headline import headline_table
from acnegrade.report.limits import worst_first
from acnegrade.report.sections.bundles import in_brief
from acnegrade.report.tables import holm_test
from acnegrade.store.records import Record


def summary(results: BundleResults) -> str:
    test, intake = results.statistics["test"], results.intake
    p, title = holm_test(test)
    lines = [headline_table(results.name, results.statistics)]
    lines += [
        f"{pair['first']} minus {pair['second']}: "
        f"{with_span(pair['differences']['accuracy'], 'accuracy')} points of accuracy "
        f"({title}: {number(pair[p], 'p')})."
        for pair in test["comparisons"]
    ]
    if lost := intake["listed"] - len(results.untested) - test["photos"]:
        lines.append(f"Listed photos that are absent, or have no grade in the table: {lost}.")
    lines += [f"{name}: {in_brief(results, name)}" for name in results.models]
    lines += [f"Warning: {text}" for text in worst_first(bundle_limits(results))]
    return "\n".join(lines)


def headline_figures(results: BundleResults) -> Record:
    """They are made to be shared, so photos are counted and not named."""

    def of_bundle(scores: Record, outcomes: Record) -> Record:
        estimates = {
            name: {end: estimate[end] for end in ("value", "low", "high")}
            for name, estimate in scores["metrics"].items()
        }
        counted = {key: len(outcomes[key]) for key in ("trained_on", "adapted_to")}
        return estimates | {"confusion": scores["confusion"]} | outcomes | counted

    test, intake = results.statistics["test"], results.intake
    return {
        "grades": results.grades,
        "listed": intake["listed"],
        "absent": len(intake["absent"]),
        "left_out": dict(Counter(results.untested.values())),
        "unit": results.statistics["unit"],
        **{name: test[name] for name in ("photos", "units", "subjects", "baseline")},
        "models": {
            name: of_bundle(scores, results.outcomes[name])
            for name, scores in test["models"].items()
        },
        "comparisons": test["comparisons"],
        "cautions": cautions(results),
        "notice": NOTICE,
    }
