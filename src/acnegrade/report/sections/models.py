"""How the models decide, and their detectors against the rater's boxes."""

from collections.abc import Iterator, Sequence

import numpy as np

from acnegrade.blocks import Block, Heading, NamedRow, Plot, Table, cell, model_label
from acnegrade.report.figures import box_plot, line_plot, scatter_plot
from acnegrade.report.findings import peak_shares
from acnegrade.report.results import CohortResults
from acnegrade.store.records import Record

PRECISIONS = {
    "validation_ap50": "AP50, validation",
    "test_ap50": "AP50, test",
    "with_leaked_ap50": "AP50, with the leaked",
    "test_ap25": "AP25, test",
}


def decision_blocks(results: CohortResults) -> Iterator[Block]:
    if plots := list(gate_plots("gate", results.statistics, results.grades)):
        yield Heading("The gate")
        yield (
            "The weight that a model gives to lesion evidence on each test photo, averaged over "
            "seeds. A gate that stays near 1 does not tell good detections from bad."
        )
        yield from plots
    yield from results.from_methods("blocks")


def detector_blocks(results: CohortResults) -> Iterator[Block]:
    """Score the detectors. A map draws no outlines, so only its peaks and its counts are judged."""
    caption = (
        "How often the centre of a detector's box, or a peak of its map, lies in a rater's box, "
        "and how many of those boxes hold one. Of the test photos with lesions, in all folds."
    )
    yield Table.from_rows("peaks", caption, _peaks(results))

    boxing = {name: d.folds for name, d in results.detectors.items() if not d.spec.maps}

    def precisions(name: str, scores: Record) -> NamedRow:
        shown = scores if name in boxing else {}
        return {title: cell(shown.get(key), "score") for key, title in PRECISIONS.items() if boxing}

    rows = (
        {"Detector": name, "Fold": fold, **precisions(name, scores)}
        | {"Best confidence": cell(scores["best_confidence"], "score")}
        | {"Count MAE there": cell(scores["best_count_mae"])}
        for name, detector in results.detectors.items()
        for fold, scores in detector.folds.items()
        if scores["learnt"] != "grades" and scores["peaks"]["photos"]
    )
    caption = (
        "Against the rater's boxes. The best confidence has the lowest count error on the "
        "validation photos; to use it, set it as a model's confidence."
    )
    yield Table.from_rows("detectors", caption, rows)

    curves = {
        name: [s["froc"] for s in folds.values() if s["froc"]] for name, folds in boxing.items()
    }
    if frocs := {name: np.mean(found, axis=0).tolist() for name, found in curves.items() if found}:
        figure = line_plot(frocs, "False boxes per photo", "Share of lesions found", True, marks=2)
        figure.axes[0].set_ylim(0, 1.03)
        caption = (
            "FROC on the test photos at IoU 0.5, averaged over folds. A curve goes flat where "
            "the boxes run out."
        )
        yield Plot("froc", caption, figure)


def gate_plots(prefix: str, statistics: Record, grades: Sequence[str]) -> Iterator[list[Plot]]:
    for name, found in statistics["diagnostics"].items():
        if found and (points := found["gate_points"]):
            label = model_label(name, statistics)
            by_grade = {g: [p[2] for p in points if p[0] == k] for k, g in enumerate(grades)}
            spread = box_plot(by_grade, label, "True grade", "Gate")
            against = scatter_plot(
                [p[1:] for p in points], label, "Boxes", "Gate", y_range=(-0.03, 1.03)
            )
            yield [
                Plot(f"{prefix}_by_grade_{name}", "The gate by true grade.", spread),
                Plot(f"{prefix}_by_count_{name}", "The gate against the count.", against),
            ]


def _peaks(results: CohortResults) -> Iterator[NamedRow]:
    for name, peaks in results.statistics["peaks"].items():
        learnt = {scores["learnt"] for scores in results.detectors[name].folds.values()}
        on_lesions, found = peak_shares(peaks)
        yield {
            "Detector": name,
            "Learnt from": ", ".join(sorted(learnt)),
            "Photos": peaks["photos"],
            "The strongest, %": cell(peaks["top_hits"] / peaks["photos"], "percent"),
            "All, %": cell(on_lesions, "percent"),
            "Lesions found, %": cell(found, "percent"),
        }
