from collections.abc import Iterator, Sequence

from acnegrade.blocks import Block, Heading, Table, cell, heading
from acnegrade.methods.ordinal.spec import Ordinal
from acnegrade.methods.spec import Run
from acnegrade.store.records import Record, read_record

METRICS = ("accuracy", "nll", "count_mae")


def blocks(runs: Sequence[Run[Ordinal]]) -> Iterator[Block]:
    rows = [
        {
            "Model": run.label,
            "Fold": run.fold,
            "Thresholds": _thresholds(one),
            "Counts": _counts(one),
            **{heading(metric): cell(one[metric], metric) for metric in METRICS},
            "Chosen": "yes" if one["chosen"] else "no",
        }
        for run in runs
        for one in read_record(run.fitted, "grader")["candidates"]
    ]
    caption = (
        "Inner cross-validation: each fold chose its grader on its own training and validation "
        "photos."
    )
    yield Heading("From the map's sum to a grade")
    yield Table.from_rows("graders", caption, rows)


def _thresholds(candidate: Record) -> str:
    if candidate.get("composition"):
        return "refitted, by lesion type"
    return "refitted" if candidate["refit_thresholds"] else "the scale's"


def _counts(candidate: Record) -> str:
    if candidate["count_mae"] is None:
        return "not known"
    return "scaled" if candidate["refit_counts"] else "summed"
