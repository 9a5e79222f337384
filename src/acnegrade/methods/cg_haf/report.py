from collections.abc import Iterator, Sequence

import numpy as np

from acnegrade.blocks import Block, Cell, Heading, Row, Table, cell
from acnegrade.errors import some
from acnegrade.methods.cg_haf.spec import CgHaf
from acnegrade.methods.cg_haf.stack import NEVER
from acnegrade.methods.spec import Run
from acnegrade.store.records import read_record


def cautions(runs: Sequence[Run[CgHaf]]) -> Iterator[str]:
    for run in runs:
        biases = zip(
            run.scale.grades, read_record(run.fitted, "stack")["fitted"]["bias"], strict=True
        )
        if unseen := [grade for grade, bias in biases if bias == NEVER]:
            yield (
                f"In fold {run.fold}, the stack of {run.label} was fitted on no photo of "
                f"{some(unseen)}, and never gives it. Try its `out_of_fold` variant."
            )


def blocks(runs: Sequence[Run[CgHaf]]) -> Iterator[Block]:
    for name, label in {run.name: run.label for run in runs if not run.spec.ablates}.items():
        yield Heading(f"The stack of {label}")
        yield _coefficients([run for run in runs if run.name == name])
    decisions = [
        {
            "Model": run.label,
            "Fold": run.fold,
            "Stack": side,
            "Accuracy, %": cell(gate[side]["accuracy"], "accuracy"),
            "NLL": cell(gate[side]["nll"], "nll"),
            f"Recall, {run.scale.grades[-2]}": cell(gate[side]["recalls"][0]),
            f"Recall, {run.scale.grades[-1]}": cell(gate[side]["recalls"][1]),
            "Kept": "yes" if gate["passed"] == (side == "candidate") else "no",
        }
        for run in runs
        if (gate := read_record(run.fitted, "stack")["gate"])
        for side in ("incumbent", "candidate")
    ]
    if decisions:
        yield Heading("The selection gate")
        caption = (
            "The count-conditioned candidate must be better and lose no recall of the two "
            "highest grades. Cross-validated on the photos that the stack is fitted on."
        )
        yield Table.from_rows("selection_gate", caption, decisions)


def _coefficients(folds: Sequence[Run[CgHaf]]) -> Table:
    stacks, first = [read_record(run.fitted, "stack") for run in folds], folds[0]
    names = [*stacks[0]["names"], *(f"{feature} × count" for feature in stacks[0]["names"])]
    matrices = [np.array(stack["fitted"]["weights"]).T for stack in stacks]
    longest = max(map(len, matrices))
    weights = np.mean(
        [np.pad(matrix, [(0, longest - len(matrix)), (0, 0)]) for matrix in matrices], axis=0
    )
    top = np.abs(weights).max() or 1
    rows: list[Row] = [
        [feature, *(Cell(f"{w:+z.2f}", values=(w,), shade=w / top) for w in row)]
        for feature, row in zip(names, weights.tolist(), strict=False)
    ]
    caption = (
        f"Coefficients of {first.label}{', averaged over folds' if len(folds) > 1 else ''}. Blue "
        "speaks for a grade, orange against. The features differ in scale, so this is no ranking "
        "of their importance."
    )
    return Table(f"stack_{first.name}", caption, ["Feature", *first.scale.grades], rows)
