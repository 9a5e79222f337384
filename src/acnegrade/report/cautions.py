"""The facts that limit what a cohort's results mean."""

from collections.abc import Iterator

from acnegrade.audit.findings import findings
from acnegrade.report.results import CohortResults

SMALL_GROUP = 10
USELESS_AP50 = 0.05


def cautions(results: CohortResults) -> list[str]:
    return [*_about_data(results), *_about_models(results)]


def _about_data(results: CohortResults) -> Iterator[str]:
    statistics = results.statistics
    yield from findings(results.intake, results.audit, results.registration)
    confusion = next(iter(statistics["test"]["models"].values()))["confusion"]
    sizes = zip(statistics["scale"]["grades"], map(sum, confusion), strict=True)
    if small := [f"{grade} ({size})" for grade, size in sizes if size < SMALL_GROUP]:
        yield f"Grades with fewer than {SMALL_GROUP} test photos: {', '.join(small)}."
    for mask in results.masks:
        if mask.flagged:
            yield f"Photos of which the mask {mask.name} keeps almost nothing: {len(mask.flagged)}."


def _about_models(results: CohortResults) -> Iterator[str]:
    statistics = results.statistics
    if statistics["privileged"]:
        yield (
            "Privileged models are given the rater's boxes of the test photos. They show what "
            "perfect detection would allow, and are not results of automatic grading."
        )
    if results.assumes_half_faces:
        yield (
            "Counts become grades by Hayashi's limits, which are for a photo of half a face. For "
            "frontal photos, declare a scale with your own limits."
        )
    if results.fused:
        yield (
            "The global head is not cross-fitted: fusion learns from its output on its own "
            "training photos, where it looks better than on new ones. With few photos fusion then "
            "keeps to the global answer, and can trail the count rule."
        )
    for name, settings in {d.name: d.settings for d in results.detectors}.items():
        own = settings.train and results.name in (settings.cohorts or [results.name])
        if own and (settings.kind == "yolo" or settings.density.inner_folds == 1):
            yield (
                f"The detector {name} is not cross-fitted: what learns from its boxes sees better "
                "ones than new photos get."
            ) + " It has learnt from the validation photos too." * (settings.kind == "density")
    for detector in results.detectors:
        if (ap50 := detector.scores["validation_ap50"]) is not None and ap50 < USELESS_AP50:
            yield (
                f"The detector {detector.name} finds almost no lesions in fold {detector.fold} "
                f"(validation AP50 {ap50:.3f}). It needs more boxes or more epochs."
            )
    for name in dict.fromkeys(d.name for d in results.detectors if not d.settings.train):
        yield f"The detector {name} was trained elsewhere. Check that it saw no test photo."
    for name, model in statistics["test"]["models"].items():
        if capped := model["flags"].get("detector_at_cap"):
            yield f"Test photos on which the count of {name} stopped at `max_boxes`: {capped}."
