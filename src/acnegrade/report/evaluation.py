"""What `acnegrade evaluate` writes: the report, each photo's prediction, and the figures."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from acnegrade.blocks import format_estimate, format_number, worst_first
from acnegrade.boxes import sum_by_type
from acnegrade.cohorts.intake import intake_record
from acnegrade.errors import NOTICE
from acnegrade.inference.grader import Grader
from acnegrade.inference.site_scores import SiteScores, score_site
from acnegrade.inference.site_table import SiteTable
from acnegrade.jobs import Withdrawn
from acnegrade.report.card import ModelCard
from acnegrade.report.findings import bundle_test_findings, cohort_findings
from acnegrade.report.grade_tables import grade_cells, with_user_cells
from acnegrade.report.headline import headline_table
from acnegrade.report.page import write_page, write_private
from acnegrade.report.results import NO_GRADE, CohortResults
from acnegrade.report.sections.guards import describe_outcomes
from acnegrade.report.sections.private import PRIVATE_PAGE
from acnegrade.report.tables import holm_test
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.records import Record, with_format, write_record
from acnegrade.text import write_csv

REPORT_FILE = "report.html"
REPORT_FOLDER = "report"
PREDICTIONS_FILE = "predictions.csv"
STATISTICS_FILE = "statistics.json"
FIGURES_FILE = "evaluation.json"


def evaluate_into(
    out: Path | None,
    site: SiteTable,
    graders: Mapping[str, Grader],
    withdrawn: Withdrawn | None,
    subgroups: tuple[str, ...] | None,
) -> Record:
    """Evaluate bundles, into a folder if one is given. Return the headline figures, the same as
    text under `summary`, and the rows of the `predictions`."""
    names = REPORT_FILE, PREDICTIONS_FILE, STATISTICS_FILE, FIGURES_FILE, PRIVATE_PAGE
    with ExitStack() as stack:
        output = out and stack.enter_context(OutputFolder(out))
        staging = output and stack.enter_context(output.replace("evaluate", names))
        scores = score_site(site, graders, withdrawn, subgroups)
        results = _as_results(site, scores)
        figures, predictions = _headline_figures(results), _prediction_rows(site, scores)
        if staging:
            write_record(staging / FIGURES_FILE, "evaluation", figures)
            write_record(staging / STATISTICS_FILE, "statistics", results.statistics)
            write_csv(
                staging / PREDICTIONS_FILE,
                list(predictions[0]),
                (list(row.values()) for row in predictions),
            )
            title = f"{results.leader} on {results.name}"
            write_page(
                title, {results.name: results}, staging / REPORT_FILE, staging / REPORT_FOLDER
            )
            write_private(title, {results.name: results}, staging)
    further = {"summary": _summary(results), "predictions": predictions}
    return with_format("evaluation", figures | further)


def _as_results(site: SiteTable, scores: SiteScores) -> CohortResults:
    bundles = {name: asked.grader.bundle for name, asked in scores.bundles.items()}
    ungraded = {photo: NO_GRADE for photo in scores.labels if photo not in site.files}
    return CohortResults(
        name=site.job.cohort,
        cohort=site.cohort,
        scale=site.job.scale,
        coverage=next(iter(bundles.values())).manifest["coverage"],
        labels=scores.labels,
        persons=scores.persons,
        by_visit=site.checked.by_visit,
        intake=intake_record(site.checked, site.job.scale),
        audit=scores.audit,
        models={name: bundle.config.method for name, bundle in bundles.items()},
        statistics=scores.statistics,
        untested=ungraded | scores.left_out,
        guards=scores.guards,
        cards={name: ModelCard.from_markdown(b.read_card()) for name, b in bundles.items()},
        outcomes=scores.outcomes,
    )


def _summary(results: CohortResults) -> str:
    test, intake = results.statistics["test"], results.intake
    p, title = holm_test(test)
    lines = [headline_table(results.name, results.statistics)]
    lines += [
        f"{pair['first']} minus {pair['second']}: "
        f"{format_estimate(pair['differences']['accuracy'], 'accuracy')} points of accuracy "
        f"({title}: {format_number(pair[p], 'p')})."
        for pair in test["comparisons"]
    ]
    if lost := intake["listed"] - len(results.left_out) - test["photos"]:
        lines.append(f"Listed photos that are absent, or have no grade in the table: {lost}.")
    lines += [f"{name}: {describe_outcomes(results, name)}" for name in results.models]
    lines += [f"Warning: {text}" for text in worst_first(bundle_test_findings(results))]
    return "\n".join(lines)


def _headline_figures(results: CohortResults) -> Record:
    """Gather evaluation.json. It is made to be shared, so photos are counted and not named."""

    def bundle_figures(scores: Record, outcomes: Record) -> Record:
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
        "left_out": dict(Counter(results.left_out.values())),
        "unit": results.statistics["unit"],
        **{name: test[name] for name in ("photos", "units", "subjects", "baseline")},
        "models": {
            name: bundle_figures(scores, results.outcomes[name])
            for name, scores in test["models"].items()
        },
        "comparisons": test["comparisons"],
        "cautions": worst_first(cohort_findings(results)),
        "notice": NOTICE,
    }


def _prediction_rows(site: SiteTable, scores: SiteScores) -> list[Record]:
    names, bundles, rows, kept = site.job.scale.grades, scores.bundles, [], []
    answers = (answer for bundle in bundles.values() for answer in bundle.answers.values())
    types = list(sum_by_type(answer.grade.typed_counts for answer in answers))
    for name, bundle in bundles.items():
        seen = set(bundle.trained_on)
        unseen = "unknown" if bundle.fingerprints.trained is None else "no"
        for photo, answer in bundle.answers.items():
            row = site.checked.listings[photo]
            rows.append(
                {
                    "image": row.name,
                    "model": name,
                    **{column: getattr(row, column) for column in ("subject", "visit", "view")},
                    "true_grade": names[row.grade or 0],
                    "true_count": row.count,
                    "trained_on": "yes" if photo in seen else unseen,
                    "left_out": scores.left_out.get(photo),
                    **grade_cells(answer.grade, names, types),
                    "score": answer.grade.score,
                }
            )
            kept.append(row.columns)
    return with_user_cells(rows, kept)
