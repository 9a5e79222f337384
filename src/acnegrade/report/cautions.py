"""The facts that limit what a cohort's results mean."""

from collections.abc import Iterator

from acnegrade.audit.findings import findings
from acnegrade.pages.numbers import with_span
from acnegrade.report.results import CohortResults
from acnegrade.report.study_results import StudyResults

SMALL_GROUP = 10
SMALL_TEST = 30
USELESS_AP50 = 0.05


def cautions(results: CohortResults) -> list[str]:
    trained = _about_detectors(results) if isinstance(results, StudyResults) else ()
    return [*_about_data(results), *_about_models(results), *trained]


def _about_data(results: CohortResults) -> Iterator[str]:
    statistics, unit = results.statistics, results.statistics["unit"]
    yield from results.warnings
    if results.synthetic:
        yield "The photos are synthetic."
    for name in (results.name, *results.transfers):
        if note := results.cohorts[name].note:
            yield f"About {name}: {note}"
    limits = results.cohort.learn_from.model_dump(exclude_none=True)
    if limits:
        listed = ", ".join(f"{name}: {most}" for name, most in limits.items())
        yield f"Labels were held back from training, by the limits {listed}."
    yield from findings(results.intake, results.audit, results.registration)
    if (subjects := statistics["test"]["subjects"]) < SMALL_TEST:
        yield f"Test subjects: only {subjects}. With so few, bootstrap intervals are too narrow."
    confusion = next(iter(statistics["test"]["models"].values()))["confusion"]
    sizes = zip(results.grades, map(sum, confusion), strict=True)
    if small := [f"{grade} ({size})" for grade, size in sizes if size < SMALL_GROUP]:
        yield f"Grades with fewer than {SMALL_GROUP} test {unit}s: {', '.join(small)}."
    if few := sum(row["subjects"] < SMALL_GROUP for row in statistics["subgroups"]):
        yield (
            f"Subgroups with fewer than {SMALL_GROUP} subjects: {few} of "
            f"{len(statistics['subgroups'])}."
        )
    overall = statistics["test"]["models"][results.leader]["metrics"]["accuracy"]["value"]
    for group in statistics["subgroups"]:
        accuracy = group["models"].get(results.leader, {}).get("accuracy")
        if accuracy and accuracy["high"] < overall and group["subjects"] >= SMALL_GROUP:
            yield (
                f"Accuracy is lower where {group['column']} is {group['level']}: "
                f"{with_span(accuracy, 'accuracy')}, n = {group['units']}. Among many subgroups, "
                "one can be low by chance."
            )
    for name, rows in results.masks.items():
        if flagged := rows["little_skin"].sum():
            yield f"Photos of which the mask {name} keeps almost nothing: {flagged}."


def _about_models(results: CohortResults) -> Iterator[str]:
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
    if cohort.by_visit and (copying := [n for n, model in models.items() if not model.joins_views]):
        yield f"These models learn from a visit's grade copied to each view: {', '.join(copying)}."
    yield from results.from_methods("cautions", ablations=False)
    for name in models:
        if capped := statistics["test"]["models"][name]["flags"].get("detector_at_cap"):
            yield f"Test photos on which the count of {name} stopped at `max_boxes`: {capped}."


def _about_detectors(results: StudyResults) -> Iterator[str]:
    for name, folds in results.detectors.items():
        detector = results.study.config.detectors[name]
        if not results.counts(name):
            yield (
                f"The detector {name} learnt from grades, so the sum of its map is a severity "
                "score and not a number of lesions. No model on it gives a count."
            )
        if not detector.train:
            yield f"The detector {name} was trained elsewhere. Check that it saw no test photo."
        elif not detector.holds_out_all_of(results.name):
            yield (
                f"The detector {name} is not cross-fitted: what learns from its boxes sees better "
                "ones than new photos get."
            ) + " It has learnt from the validation photos too." * (
                "validation" in detector.learns_from
            )
        for fold, scores in folds.items():
            if (ap50 := scores["validation_ap50"]) is not None and ap50 < USELESS_AP50:
                yield (
                    f"The detector {name} finds almost no lesions in fold {fold} "
                    f"(validation AP50 {ap50:.3f}). It needs more boxes or more epochs."
                )
