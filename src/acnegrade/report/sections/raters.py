"""The rater study, and criterion adaptation."""

from collections.abc import Iterator, Sequence

from acnegrade.blocks import PRIVILEGED, Block, Heading, NamedRow, Plot, Table, cell, model_label
from acnegrade.evaluation.scoring import COMPARED
from acnegrade.report.figures import scatter_plot
from acnegrade.report.tables import metric_cells, unit_heading
from acnegrade.store.records import Record

RULES = {
    "locked": "locked count rule",
    "burden": "refitted on total burden",
    "types": "ordinal model on lesion types",
}


def rater_blocks(statistics: Record) -> Iterator[Block]:
    study, unit = statistics["raters"], unit_heading(statistics)
    caption = "Rater against rater, on all that both graded."
    yield _agreement_table("rater_grades", caption, study["grade_pairs"], unit)
    rows = (
        {"Model": row["model"], "Rater": row["rater"], unit: row["units"]}
        | _accuracy_and_kappa(row["of_model"], "Model, %", "Model's kappa")
        | _accuracy_and_kappa(row["of_rater"], "Rater, %", "Rater's kappa")
        | _accuracy_and_kappa(row["differences"], "Model minus rater, points", "In kappa")
        for row in sorted(study["beside"], key=lambda row: statistics["models"].index(row["model"]))
    )
    caption = (
        f"Each model beside each rater, against the reference, on the test {unit.lower()} that "
        "the rater graded. A rater who helped to set the reference is flattered, and so is a "
        "model that was trained on its habits."
    )
    yield Table.from_rows("beside_raters", caption, rows)
    if counts := study["counts"]:
        yield Heading("Raters' counts")
        yield from _counts(counts)
    if oracles := study["oracles"]:
        yield Heading("Grading from each rater's boxes")
        scores = (
            {"Model": model_label(name, oracles), **metric_cells(scores, COMPARED)}
            for name, scores in oracles["models"].items()
        )
        caption = (
            f"On the {oracles['units']} test {unit.lower()} that every rater boxed. A name in "
            "brackets is the rater whose boxes were given."
        )
        yield Table.from_rows("oracles", caption, scores)
        caption = "Oracle against oracle (privileged)."
        yield _agreement_table("oracle_agreement", caption, oracles["pairs"], unit)
    if statistics["criterion"] or statistics["automatic_criterion"]:
        yield Heading("Criterion adaptation")
        caption = (
            "Rules on a rater's boxes. The refitted ones learn from this cohort's grades, and "
            "are cross-validated by subject."
        )
        yield _criterion_table("criterion", caption, statistics, "rater", f" {PRIVILEGED}")
        caption = (
            "The same rules on a model's own typed counts. They need this cohort's grades, but "
            "none of its boxes."
        )
        yield _criterion_table("automatic_criterion", caption, statistics, "model")


def bland_altman_plot(name: str, title: str, pair: Record) -> Plot:
    low, high = pair["limits"]
    points = [((a + b) / 2, a - b) for a, b in pair["points"]]
    levels = {"−1.96 SD": low, "mean": pair["bias"]["value"], "+1.96 SD": high}
    figure = scatter_plot(points, title, "Mean of the two counts", "Difference", levels)
    caption = "Bland–Altman plot, with the mean and the limits of agreement."
    return Plot(f"bland_altman_{name}", caption, figure)


def _criterion_table(
    name: str, caption: str, statistics: Record, who: str, mark: str = ""
) -> Table:
    rows = (
        {who.title(): row[who], unit_heading(statistics): row["units"], "Rule": RULES[rule] + mark}
        | metric_cells(scores, COMPARED)
        for row in statistics[name]
        for rule, scores in row["rules"].items()
    )
    return Table.from_rows(name, caption, rows)


def _counts(counts: Record) -> Iterator[Block]:
    by_rater = (
        {"Rater": name, "Mean": cell(mean), "Median": cell(counts["medians"][name])}
        for name, mean in counts["means"].items()
    )
    caption = f"Lesions per photo, on the {counts['photos']} photos that every rater boxed."
    yield Table.from_rows("rater_counts", caption, by_rater)
    rows: list[NamedRow] = [
        {
            "First": pair["first"],
            "Second": pair["second"],
            "ICC(2,1)": cell(pair["icc"], "score"),
            "First minus second": cell(pair["bias"]),
            "Lower limit of agreement": cell(pair["limits"][0]),
            "Upper limit": cell(pair["limits"][1]),
        }
        for pair in counts["pairs"]
    ]
    if len(rows) > 1:
        rows.append({"First": "all", "Second": "raters", "ICC(2,1)": cell(counts["icc"], "score")})
    caption = "Agreement of counts. The ICC is for absolute agreement."
    yield Table.from_rows("count_agreement", caption, rows)
    yield [
        bland_altman_plot(str(number), f"{pair['first']} minus {pair['second']}", pair)
        for number, pair in enumerate(counts["pairs"], start=1)
    ]
    caption = "The grades that the raters' counts imply, against each other."
    yield _agreement_table("count_rule_agreement", caption, counts["rule_pairs"], "Photos")


def _agreement_table(name: str, caption: str, pairs: Sequence[Record], unit: str) -> Table:
    rows = (
        {"First": pair["first"], "Second": pair["second"], unit: pair["units"]}
        | _accuracy_and_kappa(pair, "Agreement, %", "Kappa")
        for pair in pairs
    )
    return Table.from_rows(name, caption, rows)


def _accuracy_and_kappa(scores: Record, accuracy: str, kappa: str) -> dict[str, object]:
    return {accuracy: cell(scores["accuracy"], "accuracy"), kappa: cell(scores["kappa"], "kappa")}
