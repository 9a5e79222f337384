"""How the two methods use lesion evidence: LENS-GRF's gate, and CG-HAF's stack."""

from collections.abc import Iterator, Sequence

import numpy as np

from acnegrade.report.blocks import Block, Cell, Heading, Plot, Table, cell
from acnegrade.report.figures import boxes, scatter
from acnegrade.report.numbers import model_label
from acnegrade.report.results import CohortResults
from acnegrade.store.records import Record


def fusion(results: CohortResults) -> Iterator[Block]:
    if plots := list(gate_plots("gate", results.statistics, results.grades)):
        yield Heading("The gate")
        yield (
            "The weight that LENS-GRF gives to lesion evidence on each test photo, averaged over "
            "seeds. A gate that stays near 1 does not tell good detections from bad."
        )
        yield from plots
    stacks = results.fitted("cg_haf", "stack")
    for name in dict.fromkeys(name for name, _ in stacks if name in results.models):
        label = model_label(name, results.statistics)
        yield Heading(f"The stack of {label}")
        yield _coefficients(
            name, label, [s for (n, _), s in stacks.items() if n == name], results.grades
        )
    decisions: list[list[Cell | str | int]] = [
        [
            model_label(name, results.statistics),
            fold,
            side,
            cell(gate[side]["accuracy"], "accuracy"),
            cell(gate[side]["nll"], "nll"),
            *(cell(recall, "amount") for recall in gate[side]["recalls"]),
            "yes" if gate["passed"] == (side == "candidate") else "no",
        ]
        for (name, fold), stack in stacks.items()
        if (gate := stack["gate"])
        for side in ("incumbent", "candidate")
    ]
    if decisions:
        yield Heading("The selection gate")
        caption = (
            "The count-conditioned candidate must be better and lose no recall of the two "
            "highest grades. Cross-validated on the photos that the stack is fitted on."
        )
        header = [
            "Model",
            "Fold",
            "Stack",
            "Accuracy, %",
            "NLL",
            *(f"Recall, {g}" for g in results.grades[-2:]),
            "Kept",
        ]
        yield Table("selection_gate", caption, header, decisions)


def gate_plots(prefix: str, statistics: Record, grades: Sequence[str]) -> Iterator[list[Plot]]:
    for name, found in statistics["diagnostics"].items():
        if found and (points := found["gate_points"]):
            label = model_label(name, statistics)
            by_grade = {
                g: [gate for truth, _, gate in points if truth == k] for k, g in enumerate(grades)
            }
            against = scatter(
                [point[1:] for point in points], label, "Boxes", "Gate", y_range=(-0.03, 1.03)
            )
            yield [
                Plot(
                    f"{prefix}_by_grade_{name}",
                    "The gate by true grade.",
                    boxes(by_grade, label, "True grade", "Gate"),
                ),
                Plot(f"{prefix}_by_count_{name}", "The gate against the count.", against),
            ]


def _coefficients(name: str, label: str, stacks: Sequence[Record], grades: Sequence[str]) -> Table:
    names = [*stacks[0]["names"], *(f"{feature} × count" for feature in stacks[0]["names"])]
    each = [np.array(stack["fitted"]["weights"]).T for stack in stacks]
    longest = max(map(len, each))
    weights = np.mean([np.pad(its, [(0, longest - len(its)), (0, 0)]) for its in each], axis=0)
    top = np.abs(weights).max() or 1
    rows: list[list[Cell | str]] = [
        [feature, *(Cell(f"{w:+z.2f}", values=(w,), shade=w / top) for w in row)]
        for feature, row in zip(names, weights.tolist(), strict=False)
    ]
    caption = (
        f"Coefficients of {label}{', averaged over folds' * (len(stacks) > 1)}. Blue speaks for a "
        "grade, orange against. The features differ in scale, so this is no ranking of their "
        "importance."
    )
    return Table(f"stack_{name}", caption, ["Feature", *grades], rows)
