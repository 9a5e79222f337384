"""The facts that limit what a cohort's results mean."""

from collections.abc import Iterator

from acnegrade.report.results import CohortResults

SMALL_GROUP = 10


def cautions(results: CohortResults) -> list[str]:
    return [*_about_data(results), *_about_models(results)]


def _about_data(results: CohortResults) -> Iterator[str]:
    intake, audit, statistics = results.intake, results.audit, results.statistics
    if absent := len(intake["absent"]):
        yield f"Listed photos that are absent, and left out: {absent} of {intake['listed']}."
    if crossing := sum(bool(group["crossings"]) for group in audit["duplicates"]):
        yield f"Groups of identical photos that lie in more than one split: {crossing}."
    if conflicts := sum(group["conflict"] for group in audit["duplicates"]):
        yield f"Groups of identical photos whose labels differ: {conflicts}."
    if audit["subjects"]:
        yield f"Subjects with photos in more than one split: {len(audit['subjects'])}."
    if audit["without_subject"]:
        yield (
            f"Photos with no subject: {audit['without_subject']}. One person may be in both "
            "training and test, which flatters the scores and narrows the intervals."
        )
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
            "Nothing is cross-fitted: fusion learns from its branches' output on their own "
            "training photos, where they look better than on new ones. With few photos it then "
            "keeps to the global answer, and can trail the count rule."
        )
    for name in dict.fromkeys(d.name for d in results.detectors if not d.settings.train):
        yield f"The detector {name} was trained elsewhere. Check that it saw no test photo."
    for name, model in statistics["test"]["models"].items():
        if capped := model["flags"].get("detector_at_cap"):
            yield f"Test photos on which the count of {name} stopped at `max_boxes`: {capped}."
