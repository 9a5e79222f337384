"""An evaluation's result as text, for the terminal."""

from acnegrade.pages.numbers import number, with_span
from acnegrade.report.bundle_limits import bundle_limits
from acnegrade.report.bundle_results import BundleResults
from acnegrade.report.headline import headline_table
from acnegrade.report.limits import worst_first
from acnegrade.report.sections.bundles import in_brief
from acnegrade.report.tables import holm_test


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
