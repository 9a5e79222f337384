"""The facts that limit what a cohort's results mean, worst first."""

from collections.abc import Iterable, Iterator

from acnegrade.audit.findings import doubts, findings
from acnegrade.report.alarms import alarms
from acnegrade.report.bundle_limits import bundle_limits
from acnegrade.report.bundle_results import BundleResults
from acnegrade.report.limits import Limit, Rank, grade_limits, model_limits, worst_first
from acnegrade.report.results import CohortResults
from acnegrade.report.study_results import StudyResults
from acnegrade.report.trial_limits import detector_limits, gate_limits, guard_limits
from acnegrade.store.tables import read_facts


def cautions(results: CohortResults) -> list[str]:
    limits = list(_about_data(results))
    if not results.statistics["test"]:
        return worst_first(limits)
    limits += [*_about_leader(results), *_as(Rank.NOTE, _notes(results))]
    if isinstance(results, StudyResults):
        limits += detector_limits(results)
        for name, scores in results.guards("guard_scores").items():
            limits += gate_limits(scores["none"], name)
    if isinstance(results, BundleResults):
        limits += bundle_limits(results)
    return worst_first(limits)


def _as(rank: Rank, texts: Iterable[str]) -> list[Limit]:
    return [Limit(rank, text) for text in texts]


def _about_leader(results: CohortResults) -> Iterator[Limit]:
    leader = results.leader
    yield from model_limits(results.statistics, leader)
    if guarded := results.guards("guard_scores").get(leader):
        yield from guard_limits(guarded["none"], results.grades, results.coverage)
    for target, theirs in results.transfers.items():
        if leader in theirs["test"]["models"]:
            for limit in [*_as(Rank.VOID, alarms(theirs, [leader])), *grade_limits(theirs, leader)]:
                yield limit._replace(text=f"In {target}: {limit.text}")
    if results.audit["folds"] and not results.transfers:
        text = "No other cohort was tested. Expect less with other patients, cameras and raters."
        yield Limit(Rank.FLATTERED, text)


def _about_data(results: CohortResults) -> Iterator[Limit]:
    intake, audit = results.intake, results.audit
    if results.synthetic:
        yield Limit(Rank.VOID, "The photos are synthetic.", 1)
    for name in (results.name, *results.transfers):
        if note := results.cohorts[name].note:
            yield Limit(Rank.FLATTERED, f"About {name}: {note}", 1)
    if limits := results.cohort.learn_from.model_dump(exclude_none=True):
        listed = ", ".join(f"{name}: {most}" for name, most in limits.items())
        yield Limit(Rank.NOTE, f"Labels were held back from training, by the limits {listed}.", 1)
    grave = {text: Limit(Rank.FLATTERED, text) for text in doubts(intake, audit)}
    for text in findings(intake, audit, results.registration):
        yield grave.get(text, Limit(Rank.NOTE, text))
    for name, rows in results.masks.items():
        if flagged := rows["little_skin"].sum():
            text = f"Photos of which the mask {name} keeps almost nothing: {flagged}."
            yield Limit(Rank.NOTE, text)


def _notes(results: CohortResults) -> Iterator[str]:
    statistics, models = results.statistics, results.models
    cohort = results.cohort
    if statistics["privileged"]:
        yield (
            "Privileged models are given the rater's boxes of the test photos. They show what "
            "perfect detection would allow, and are not results of automatic grading."
        )
    counting = any(
        model.uses_count_limits and statistics["test"]["models"][name]["counts"]
        for name, model in models.items()
    )
    if (cohort.layout, cohort.scale) == ("own", "hayashi") and counting:
        yield (
            "Counts become grades by Hayashi's limits, which are for a photo of half a face. For "
            "frontal photos, declare a scale with your own limits."
        )
    if (statistics["unit"], statistics["combine"]) == ("visit", "summed_count"):
        yield (
            f"The limits of the scale {cohort.scale} are applied to counts summed over views. "
            "Check that they are meant for that."
        )
    copying = [name for name, model in models.items() if not model.joins_views]
    by_visit = read_facts(results.path("labels"), "labels").get("by_visit")
    if by_visit and copying and results.audit["folds"]:
        yield f"These models learn from a visit's grade copied to each view: {', '.join(copying)}."
    yield from results.from_methods("cautions", ablations=False)
    for name in models:
        if capped := statistics["test"]["models"][name]["flags"].get("detector_at_cap"):
            yield f"Test photos on which the count of {name} stopped at `max_boxes`: {capped}."
