"""The detectors against the rater's boxes."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from acnegrade.pages.blocks import Block, Heading, NamedRow, Plot, Table, cell
from acnegrade.report.figures import curves
from acnegrade.report.study_results import StudyResults
from acnegrade.store.records import Record


def detectors(results: StudyResults) -> Iterator[Block]:
    rows = (
        {
            "Detector": name,
            "Fold": fold,
            "AP50, validation": cell(scores["validation_ap50"], "score"),
            "AP50, test": cell(scores["test_ap50"], "score"),
            "AP50, without leaks": cell(scores["unleaked_ap50"], "score"),
            "AP25, test": cell(scores["test_ap25"], "score"),
            "Best confidence": cell(scores["best_confidence"], "score"),
            "Count MAE there": cell(scores["best_count_mae"]),
        }
        for name, folds in results.detectors.items()
        for fold, scores in folds.items()
        if scores["learnt"] != "grades" and scores["peaks"]["photos"]
    )
    caption = (
        "Against the rater's boxes. The best confidence has the lowest count error on the "
        "validation photos; to use it, set it as a model's confidence."
    )
    yield Table.of("detectors", caption, rows)

    caption = (
        "How often the centre of a detector's box, or a peak of its map, lies in a rater's box. "
        "Of the test photos with lesions, in all folds."
    )
    yield Table.of("peaks", caption, _peaks(results))

    frocs = {
        name: np.mean(found, axis=0).tolist()
        for name, folds in results.detectors.items()
        if (found := [scores["froc"] for scores in folds.values() if scores["froc"]])
    }
    if frocs:
        figure = curves(
            frocs, "False boxes per photo", "Share of lesions found", log_x=True, marks=2
        )
        figure.axes[0].set_ylim(0, 1.03)
        caption = (
            "FROC on the test photos at IoU 0.5, averaged over folds. A curve goes flat where "
            "the boxes run out."
        )
        yield Plot("froc", caption, figure)

    errors = (
        {
            "Detector": name,
            "Confidence": cell(next(iter(folds.values()))["confidence"], "score"),
            "True grade": grade,
            "Photos": photos,
            "Mean error": cell(sum(its["summed"] for its in by_fold) / photos),
            "Mean absolute error": cell(sum(its["absolute"] for its in by_fold) / photos),
        }
        for name, folds in results.detectors.items()
        for grade, *by_fold in zip(
            results.grades, *(s["count_errors"] for s in folds.values()), strict=True
        )
        if (photos := sum(its["photos"] for its in by_fold)) and results.counts(name)
    )
    yield Table.of("count_errors", "Boxes found minus boxes drawn, on the test photos.", errors)
    yield from _boxes_to_check(results.statistics.get("boxes_to_check", []))


def _boxes_to_check(doubts: list[Record]) -> Iterator[Block]:
    if doubts:
        yield Heading("Boxes to look at again")
        yield (
            "On these photos, the rater's boxes disagree most with the map of a detector that did "
            "not learn from them. Either may be wrong, and nothing was changed or left out."
        )
    rows = (
        {
            "Photo": its["photo"],
            "Boxes": its["drawn"],
            "Lesions in the map": cell(its["mapped"]),
            "In the map, with no box": cell(its["unboxed"]),
            "Boxed, and not in the map": cell(its["unmapped"]),
            "Excess": cell(its["excess"]),
        }
        for its in doubts
    )
    caption = "The worst first. The excess is the disagreement beyond that of a usual photo."
    yield Table.of("boxes_to_check", caption, rows, most_open=8)


def _peaks(results: StudyResults) -> Iterator[NamedRow]:
    for name, folds in results.detectors.items():
        total = sum((Counter(scores["peaks"]) for scores in folds.values()), Counter[str]())
        if total["photos"]:
            yield {
                "Detector": name,
                "Learnt from": ", ".join(sorted({scores["learnt"] for scores in folds.values()})),
                "Photos": total["photos"],
                "The strongest, %": cell(total["top_hits"] / total["photos"], "accuracy"),
                "All, %": cell(total["hits"] / max(total["all"], 1), "accuracy"),
            }
