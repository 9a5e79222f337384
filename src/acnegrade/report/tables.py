"""Tables that several sections have."""

from collections.abc import Mapping, Sequence

from acnegrade.blocks import Cell, Row, Table, cell, heading, model_label
from acnegrade.report.findings import baseline_name
from acnegrade.store.records import Record

MAIN = ("accuracy", "balanced_accuracy", "macro_f1", "kappa", "grade_mae", "count_mae")
PROBABILISTIC = ("nll", "brier", "ece")


def main_models(scores: Record, statistics: Record) -> dict[str, Record]:
    """Return the scores of the models that are no ablations, by their labels."""
    names = (name for name in scores["models"] if name not in statistics["ablations"])
    return {model_label(name, statistics): scores["models"][name] for name in names}


def with_baseline(scores: Record, statistics: Record) -> dict[str, Record]:
    """Return the main models' scores, and that of always giving the commonest grade."""
    label = baseline_name(scores, statistics["scale"]["grades"])
    return {**main_models(scores, statistics), label: scores["baseline"]}


def metric_cells(estimates: Record, metrics: Sequence[str]) -> dict[str, Cell]:
    return {heading(metric): cell(estimates.get(metric), metric) for metric in metrics}


def unit_heading(statistics: Record) -> str:
    return f"{statistics['unit'].title()}s"


def paired_tests(by_subject: bool) -> dict[str, str]:
    """Return the keys and headings of the p that matches the intervals, and of its Holm p."""
    if by_subject:
        return {"p_bootstrap": "McNemar p, by subject", "p_bootstrap_holm": "Holm p, by subject"}
    return {"p": "McNemar p", "p_holm": "Holm p"}


def holm_test(scores: Record) -> tuple[str, str]:
    """Return the key and the heading of the p that verdicts go by."""
    return paired_tests(scores["subjects"] < scores["units"]).popitem()


def scores_table(
    name: str, caption: str, models: Mapping[str, Record], metrics: Sequence[str] = MAIN
) -> Table:
    rows = ({"Model": n, **metric_cells(model["metrics"], metrics)} for n, model in models.items())
    return Table.from_rows(name, caption, rows)


def pairs_table(name: str, scores: Record, statistics: Record) -> Table:
    tests = paired_tests(scores["subjects"] < scores["units"])
    caption = (
        "Paired comparisons: first model minus second. Holm's correction runs over this table, "
        "and applies to the last column only."
    )
    rows = (
        {
            "First": model_label(pair["first"], statistics),
            "Second": model_label(pair["second"], statistics),
            "Accuracy, points": cell(pair["differences"]["accuracy"], "accuracy"),
            "Kappa": cell(pair["differences"]["kappa"], "kappa"),
            "Only first right": pair["only_first"],
            "Only second right": pair["only_second"],
            **{title: cell(pair[test], "p") for test, title in tests.items()},
        }
        for pair in scores["comparisons"]
    )
    return Table.from_rows(name, caption, rows)


def confusion_table(name: str, models: Mapping[str, Record], grades: Sequence[str]) -> Table:
    """Tabulate the confusion matrix, with each grade's precision, recall and F1."""
    rows: list[Row] = [
        [
            label,
            grades[k],
            *(Cell(str(n), values=(n,), shade=n / (sum(row) or 1)) for n in row),
            *(cell(model["per_grade"][score][k]) for score in ("precision", "recall", "f1")),
        ]
        for label, model in models.items()
        for k, row in enumerate(model["confusion"])
    ]
    caption = "Confusion matrices, with the model's grade in columns, and each grade's figures."
    header = ["Model", "True grade", *grades, "Precision", "Recall", "F1"]
    return Table(name, caption, header, rows)
