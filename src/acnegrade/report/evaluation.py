"""What `acnegrade evaluate` writes: the report, each photo's prediction, and the figures."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from acnegrade.blocks import number, with_span, worst_first
from acnegrade.boxes import added
from acnegrade.cohorts.groups import identify_persons
from acnegrade.errors import NOTICE, UserError, some
from acnegrade.evaluation.bootstrap import Resampling
from acnegrade.inference.grader import Grader
from acnegrade.inference.packing import read_card
from acnegrade.inference.site_table import SiteTable
from acnegrade.inference.validation import BundleEvaluation, outcomes, run_stages
from acnegrade.jobs import Withdrawn
from acnegrade.report.findings import bundle_findings, cohort_findings
from acnegrade.report.grade_tables import grade_cells, write_rows
from acnegrade.report.headline import headline_table
from acnegrade.report.page import write_page, write_private
from acnegrade.report.results import BundleResults
from acnegrade.report.sections.bundles import in_brief
from acnegrade.report.sections.private import PAGE as PRIVATE_PAGE
from acnegrade.report.tables import holm_test
from acnegrade.report.written_card import WrittenCard
from acnegrade.settings import with_shipped
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.records import Record, stamped, write_record
from acnegrade.store.tables import read_labels

# MERGED validation.summary: An evaluation's headline: as text for the terminal, and as figures for evaluation.json.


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
    lines += [f"Warning: {text}" for text in worst_first(bundle_findings(results))]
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
        "cautions": worst_first(cohort_findings(results)),
        "notice": NOTICE,
    }


# MERGED validation.outputs: Evaluating bundles into a folder: the report, each photo's prediction, and the figures.

REPORT_FILE = "report.html"
REPORT_FOLDER = "report"
PREDICTIONS_FILE = "predictions.csv"
STATISTICS_FILE = "statistics.json"
FIGURES_FILE = "evaluation.json"


def evaluate_into(
    out: Path,
    site: SiteTable,
    graders: Mapping[str, Grader],
    withdrawn: Withdrawn | None,
    subgroups: tuple[str, ...] | None,
) -> tuple[Record, str]:
    """Returns the headline figures, and the same as text."""
    names = REPORT_FILE, PREDICTIONS_FILE, STATISTICS_FILE, FIGURES_FILE, PRIVATE_PAGE
    with OutputFolder(out) as output, output.replace("evaluate", names) as staging:
        attempt = BundleEvaluation.make(site, graders, withdrawn)
        if not attempt.scored:
            reasons = [
                f"{p} ({answer.grade.reason})"
                for answers in attempt.answers.values()
                for p, answer in answers.items()
                if not answer.grade.grade
            ]
            raise UserError(f"{site.job.table}: none of its photos got a grade: {some(reasons)}.")
        results = _results(attempt, output.scratch, subgroups)
        figures = headline_figures(results)
        write_record(staging / FIGURES_FILE, "evaluation", figures)
        write_record(staging / STATISTICS_FILE, "statistics", results.statistics)
        _write_predictions(staging / PREDICTIONS_FILE, attempt)
        title = f"{results.leader} on {results.name}"
        write_page(title, {results.name: results}, staging / REPORT_FILE, staging / REPORT_FOLDER)
        write_private(title, {results.name: results}, staging)
        return stamped("evaluation", figures), summary(results)


def _results(
    attempt: BundleEvaluation, folder: Path, subgroups: tuple[str, ...] | None
) -> BundleResults:
    site, settings = attempt.site, with_shipped()["statistics"]
    bundles = {name: grader.bundle for name, grader in attempt.graders.items()}
    results = BundleResults(
        folder=folder,
        name=site.job.cohort,
        cohorts={site.job.cohort: site.cohort},
        scale=site.job.scale,
        models={name: bundle.blueprint.method for name, bundle in bundles.items()},
        coverage=next(iter(bundles.values())).manifest["coverage"],
        cards={
            name: WrittenCard.from_markdown(read_card(bundle)) for name, bundle in bundles.items()
        },
        untested=attempt.left_out,
        outcomes={},
    )
    resampling = Resampling(settings["resamples"], settings["seed"])
    run_stages(attempt, resampling, results, subgroups)
    persons = identify_persons(
        results.name, read_labels(results.path("labels")), results.path("duplicates")
    )
    return replace(
        results, outcomes={n: outcomes(attempt, n, persons, resampling) for n in bundles}
    )


def _write_predictions(path: Path, attempt: BundleEvaluation) -> None:
    names, listings, rows, kept = (
        attempt.site.job.scale.grades,
        attempt.site.checked.listings,
        [],
        [],
    )
    grades = (answer.grade for answers in attempt.answers.values() for answer in answers.values())
    types = list(added(grade.typed_counts for grade in grades))
    for name, answers in attempt.answers.items():
        seen = set(attempt.trained_on(name))
        unseen = "unknown" if attempt.fingerprints(name).trained is None else "no"
        for photo, answer in answers.items():
            row = listings[photo]
            rows.append(
                {
                    "image": row.name,
                    "model": name,
                    **{column: getattr(row, column) for column in ("subject", "visit", "view")},
                    "true_grade": names[row.grade or 0],
                    "true_count": row.count,
                    "trained_on": "yes" if photo in seen else unseen,
                    "left_out": attempt.left_out.get(photo),
                    **grade_cells(answer.grade, names, types),
                    "score": answer.grade.score,
                }
            )
            kept.append(row.columns)
    write_rows(path, rows, kept)
