"""The tables of a study's endpoints. The terminal shows their rows for the primary visit."""

from collections.abc import Iterable, Sequence

from acnegrade.pages.blocks import Cell, NamedRow, Table, cell
from acnegrade.store.records import Record
from acnegrade.treatment.measures import CLINICIAN, measure_kind

REASONS = {
    "missing": "Missing",
    "no_value": "No value",
    "other_views": "Other views",
    "deferred": "Deferred",
    "no_baseline": "No usable baseline",
    "no_arm": "No arm",
}
SUCCESS = {
    "iga": "IGA success (clear or almost clear, and two grades better)",
    "two_grades_better": "Two or more grades better (IGA success needs the IGA scale)",
}


def label(measure: str) -> str:
    """Name a measure for display, as in `Inflammatory count, clinician`."""
    kind, _, lesion_type = measure.removeprefix(CLINICIAN).partition("_")
    words = f"{lesion_type.replace('_', ' ')} {kind}".strip().capitalize()
    return words + ", clinician" * measure.startswith(CLINICIAN)


def change(rows: Iterable[Record], control: str, name: str = "change") -> Table:
    named = [
        {
            **_about(row),
            "Baseline": cell(row["baseline"]["mean"]),
            "Change": cell(row["change"]["mean"]),
            "SD": cell(row["change"]["sd"]),
            "Adjusted change": _estimate(row["adjusted"]),
            **_against_control(row, "amount"),
        }
        for row in rows
    ]
    caption = (
        f"Mean change from baseline, adjusted for baseline, and its difference from {control}."
    )
    return Table.from_rows(name, caption, named)


def percent_change(rows: Iterable[Record], control: str, name: str = "percent_change") -> Table:
    named = [
        {
            **_about({**row, **relative}),
            "Adjusted change, %": _estimate(relative["adjusted"], "percent"),
            **_against_control(relative, "percent"),
        }
        for row in rows
        if (relative := row["relative"])
    ]
    caption = f"Percent change in counts that were above 0, and its difference from {control}."
    return Table.from_rows(name, caption, named)


def success(rows: Sequence[Record], kind: str | None, name: str = "success") -> Table:
    named = [
        {
            **_about({**row, **variant}, {"Counted": counted}),
            "Successes": row["successes"],
            "Share, %": _estimate(variant["share"], "percent"),
            **_against_control(variant, "percent"),
        }
        for counted in ("as observed", "missing as failure")
        for row in rows
        for variant in [row if counted == "as observed" else row["missing_as_failure"]]
    ]
    return Table.from_rows(name, f"{SUCCESS.get(kind or '')}.", named)


def flow(rows: Iterable[Record], name: str = "flow") -> Table:
    named = [
        {
            **_about(row),
            "Analysed": row["analysed"],
            **{words: row[reason] for reason, words in REASONS.items() if reason in row},
        }
        for row in rows
    ]
    return Table.from_rows(name, "Who is in the analysis, and why the others are not.", named, 16)


def left_out(rows: Iterable[Record]) -> Table:
    named = [
        {
            "Subject": row["subject"],
            "Arm": row["arm"] or "",
            "Visit": row["visit"],
            "Reason": REASONS[row["reason"]],
            "Left out of": "; ".join(row["measures"]),
            "Row": row["row"] or cell(None),
        }
        for row in rows
    ]
    return Table.from_rows("left_out", "Every visit that is left out, with its row.", named, 12)


def agreement(rows: Iterable[Record], of_what: str) -> Table:
    named = [
        {
            "Measure": label(row["measure"]),
            "Against": label(row["against"]),
            "Pairs": row["pairs"],
            "Correlation": _estimate(row["correlation"], "score"),
            "Mean difference (limits)": _estimate(row["bias"]),
            "Kappa": _estimate(row["kappa"], "score"),
            "Same success, %": _estimate(row["same_success"], "percent"),
        }
        for row in rows
    ]
    return Table.from_rows("agreement", f"Agreement with the clinicians on {of_what}.", named)


def on_off(rows: Iterable[Record], control: str) -> Table:
    named = [
        {
            "Subject": row["subject"],
            "Measure": label(row["measure"]),
            "Treatment": row["arm"],
            "Periods": row["periods"],
            "Visits": row["visits"],
            "Mean": _estimate(row["mean"], kind),
            **_against_control(row, kind),
        }
        for row in rows
        for kind in ["score" if measure_kind(row["measure"]) == "score" else "amount"]
    ]
    caption = f"Each person's mean under each treatment, and its difference from {control}."
    return Table.from_rows("on_off", caption, named)


def _about(row: Record, more: NamedRow | None = None) -> NamedRow:
    start = {"Measure": label(row["measure"]), **(more or {})}
    return {**start, "Visit": row["visit"], "Arm": row["arm"], "Subjects": row["subjects"]}


def _against_control(row: Record, kind: str) -> NamedRow:
    heading = "Difference, points" if kind == "percent" else "Difference"
    return {heading: _estimate(row["difference"], kind), "p": cell(row["p"], "p")}


def _estimate(estimate: Record | None, kind: str = "amount") -> Cell:
    return cell(estimate["value"] if estimate and estimate["low"] is None else estimate, kind)
