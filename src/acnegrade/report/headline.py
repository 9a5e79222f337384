"""Results as text, for the terminal."""

from collections.abc import Iterable

from acnegrade.blocks import (
    Finding,
    align_columns,
    format_estimate,
    format_number,
    heading,
    model_label,
    worst_first,
)
from acnegrade.evaluation.scoring import COMPARED
from acnegrade.report.findings import baseline_name, score_findings, validity_findings
from acnegrade.report.tables import paired_tests, with_baseline
from acnegrade.store.records import Record
from acnegrade.text import counted

WITH_INTERVAL = ("accuracy", "kappa")
PLAIN = ("macro_f1", "count_mae")
METHODS = """\
Intervals rest on a jackknife of subjects. Accuracy: Korn and Graubard (1998). Balanced accuracy and
macro-F1: Wilson (1927). Kappa and MAE: Student's t on Fisher's z and on the logarithm. Differences:
Fay and Lumbard (2021) for accuracy, and t with Pan and Wall's (2002) degrees of freedom for kappa.
p: McNemar's exact test at the effective sample size (Rao and Scott, 1992)."""


def headline_table(title: str, statistics: Record) -> str:
    """Tabulate a cohort's test scores, with the warnings that must stand beside them."""
    origin, unit = "SYNTHETIC " * statistics["synthetic"], statistics["unit"]
    test, everything = statistics["test"], statistics["with_leaked"]
    text = f"{title}: no test {unit}s\n"
    if test:
        unleaked = " that are not leaked" * bool(everything)
        text = f"{title}: {test['units']} {origin}test {unit}s{unleaked}, with 95% intervals\n"
        text += _scores(test, statistics)
    if test and everything:
        text += f"\nFor comparison with papers: all {everything['units']}, with the leaked ones\n"
        text += _scores(everything, statistics)
    models = [name for name in statistics["models"] if name not in statistics["ablations"]]
    labels = {name: model_label(name, statistics) for name in models}
    return text + _warnings(validity_findings(statistics, labels))


def comparison_text(result: Record) -> str:
    """Tabulate several graders' scores on the same photos, and their paired differences."""
    text = (
        f"{result['rows']} photos of {counted(result['subjects'], 'subject')}, with 95% intervals\n"
    )
    baseline = baseline_name(result, result["grades"])
    scores = result["models"] | {baseline: result["baseline"]["metrics"]}
    models = [
        [name, *(format_estimate(scored.get(m), m) for m in COMPARED)]
        for name, scored in scores.items()
    ]
    text += align_columns([["Model", *map(heading, COMPARED)], *models])
    tests = paired_tests(result["subjects"] < result["rows"])
    pairs = [
        [
            f"{pair['first']} - {pair['second']}",
            *(format_estimate(pair["differences"][metric], metric) for metric in WITH_INTERVAL),
            f"{pair['only_first']} v {pair['only_second']}",
            *(format_number(pair[name], "p") for name in tests),
        ]
        for pair in result["comparisons"]
    ]
    if pairs:
        header = ["Difference", "Accuracy, points", "Kappa", "Right alone", *tests.values()]
        text += "\n" + align_columns([header, *pairs])
    text += _warnings(score_findings(result, result["grades"], {n: n for n in result["models"]}))
    return "\n".join([text, METHODS, *result["notices"]])


def _scores(scores: Record, statistics: Record) -> str:
    rows = [
        [label]
        + [format_estimate(model["metrics"].get(name), name) for name in WITH_INTERVAL]
        + [format_number(model["metrics"].get(name, {}).get("value"), name) for name in PLAIN]
        for label, model in with_baseline(scores, statistics).items()
    ]
    return align_columns([["Model", *map(heading, WITH_INTERVAL + PLAIN)], *rows])


def _warnings(findings: Iterable[Finding]) -> str:
    lines = [[f"Warning: {text}"] for text in worst_first(findings)]
    return "\n" + align_columns(lines) if lines else ""
