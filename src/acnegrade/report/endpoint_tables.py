"""The tables of a trial's endpoints."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import cast

from acnegrade.blocks import (
    Cell,
    NamedRow,
    Table,
    cell,
    format_number,
)
from acnegrade.longitudinal.measures import CLINICIAN, REVIEWED, measure_kind, rater_of
from acnegrade.store.records import Record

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


TESTS = {
    "fisher": "Fisher's exact",
    "score": "score",
    "mantel_haenszel": "Mantel-Haenszel",
    "mcnemar": "McNemar's exact",
    "regression": "regression",
}
TIPPING_CAPTION = (
    "Tipping points: the comparison if one arm's imputed values were off by each shift, and the "
    "shift from which it is no longer significant."
)


def effect_tables(result: Record, at_primary: bool) -> list[Table]:
    """Return the tables of change, percent change and success, at the main visit or the others."""
    change, success = (_at_visits(result, key, at_primary) for key in ("change", "success"))
    tables = [
        _change_table(change, result),
        _percent_table(change, result),
        _success_table(success, result),
        _states_table(_at_visits(result, "states", at_primary), result),
    ]
    return [t if at_primary else replace(t, name=f"{t.name}_other_visits") for t in tables]


def sensitivity_tables(result: Record) -> list[Table]:
    """Return the main visit's comparisons without imputation, and with worse imputed values."""
    others = {"completers": "completers", "missing_as_failure": "missing as failure"}
    rows = _at_visits(result, "change", True) + _at_visits(result, "success", True)
    incomplete = {
        row["measure"]
        for row in result["flow"]
        if row["visit"] == result["primary_visit"] and row["analysed"] < row["subjects"]
    }
    unimputed = [
        {
            "Endpoint": _endpoint_name(row["measure"], "share" in row),
            "Analysis": words,
            "Arm": row["arm"],
            "Subjects": other["subjects"],
            "Estimate": _estimate(other.get("share") or other.get("adjusted"), kind),
            "Difference": _estimate(other["difference"], kind),
            "p": cell(other["p"], "p"),
        }
        for key, words in others.items()
        for row in rows
        if (other := row.get(key)) and row["measure"] in incomplete
        for kind in ["percent" if "share" in row else "amount"]
    ]
    tipping = [
        {
            "Endpoint": _endpoint_name(row["measure"], is_success),
            "Arm": row["arm"],
            "Shifted": row["arm"] if row["shifted"] == "treatment" else result["control"],
            "Tipping point": _tipping_point(row),
            "Shift": cell(step["shift"]),
            "Difference": _estimate(step["difference"], "percent" if is_success else "amount"),
            "p": cell(step["p"], "p"),
        }
        for row in result["tipping_point"]
        for is_success in [measure_kind(row["measure"]) == "grade"]
        for step in row["steps"][1:] or row["steps"]
    ]
    return [
        Table.from_rows("completers", "The same comparisons, with nothing imputed.", unimputed),
        Table.from_rows("tipping_point", TIPPING_CAPTION, tipping),
    ]


def next_trial_table(result: Record) -> Table:
    unit = "Subjects" if result["design"] == "split_face" else "Subjects in each arm"
    named = [
        {
            "Measure": measure_name(row["measure"]),
            "Effect": cell(row["effect"]),
            "Residual SD": cell(row["residual_sd"]),
            "Power, %": cell(row["power"], "percent"),
            unit: row["subjects"],
            "With this trial's losses": row["to_randomise"],
        }
        for row in result.get("next_trial", ())
    ]
    caption = "The size of a next trial, for a two-sided test at 5% with this trial's spread."
    return Table.from_rows("next_trial", caption, named)


def _adjustment(rows: Iterable[Record]) -> str:
    """Say which terms every one of these comparisons has, as in `, adjusted for baseline`."""
    terms = [row.get("adjusted_for", []) for row in rows if row["difference"] or "adjusted" in row]
    shared = [term for term in terms[0] if all(term in used for used in terms)] if terms else []
    return f", adjusted for {' and '.join(shared)}" if shared else ""


def _at_visits(result: Record, key: str, at_primary: bool) -> list[Record]:
    return [row for row in result[key] if (row["visit"] == result["primary_visit"]) == at_primary]


def _change_table(rows: Sequence[Record], result: Record) -> Table:
    named = [
        {
            **_key_columns(row),
            "Baseline": _with_grade(cell(row["baseline"]["mean"]), row["measure"], result),
            "Change": cell(row["change"]["mean"]),
            "SD": cell(row["change"]["sd"]),
            "Adjusted change": _estimate(row["adjusted"]),
            **_against_control(row, "amount"),
            **_role_column(row, result),
        }
        for row in rows
    ]
    caption = (
        f"Mean change from baseline{_adjustment(rows)}, and its difference from "
        f"{result['control']}. Baseline, Change and SD are of the subjects with both values."
    )
    return Table.from_rows("change", caption, named)


def _percent_table(rows: Iterable[Record], result: Record) -> Table:
    named = [
        {
            **_key_columns({**row, **relative}),
            "Adjusted change, %": _estimate(relative["adjusted"], "percent"),
            **_against_control(relative, "percent"),
            **_role_column(relative | {"role": "unadjusted"}, result),
        }
        for row in rows
        if (relative := row["relative"])
    ]
    control = result["control"]
    caption = f"Percent change in counts that were above 0, and its difference from {control}."
    return Table.from_rows("percent_change", caption, named)


def _success_table(rows: Sequence[Record], result: Record) -> Table:
    named = [
        {
            **_key_columns(row),
            "Successes seen": row["successes"],
            "Share, %": _estimate(row["share"], "percent"),
            **_against_control(row, "percent"),
            "Test": TESTS.get(row.get("test", ""), ""),
            **_role_column(row, result),
        }
        for row in rows
    ]
    return Table.from_rows(
        "success", f"{SUCCESS.get(result['success_is'])}{_adjustment(rows)}.", named
    )


def _states_table(rows: Sequence[Record], result: Record) -> Table:
    named = [
        {**_key_columns(row), "Mean": _estimate(row["adjusted"]), **_against_control(row, "amount")}
        for row in rows
    ]
    caption = (
        f"Lesions that were new, persisting or resolved since the visit before{_adjustment(rows)}, "
        f"in the subjects whose lesions were followed, and the difference from {result['control']}."
    )
    return Table.from_rows("states", caption, named)


def _role_column(row: Record, result: Record) -> NamedRow:
    return {"Role": row["role"] if row["difference"] else ""} if result["primary"] else {}


def _tipping_point(row: Record) -> str:
    if row["tips_at"] is None:
        return "not reached"
    return format_number(row["tips_at"], "amount") if row["tips_at"] else "never significant"


def _endpoint_name(measure: str, is_success: bool) -> str:
    return f"{measure_name(measure)}: {'success, %' if is_success else 'change'}"


def _with_grade(mean: Cell, measure: str, result: Record) -> Cell:
    """Put the name of the nearest grade before a mean of grades."""
    if measure_kind(measure) != "grade" or not mean.values:
        return mean
    return replace(mean, text=f"{result['scale'][round(cast(float, mean.values[0]))]}, {mean.text}")


def flow_table(rows: Iterable[Record]) -> Table:
    named = [
        {
            **_key_columns(row),
            "With both values": row["analysed"],
            **{words: row[reason] for reason, words in REASONS.items() if reason in row},
        }
        for row in rows
    ]
    return Table.from_rows("flow", "Who has a value at baseline and at the visit.", named)


def left_out_table(rows: Iterable[Record]) -> Table:
    named = [
        {
            "Subject": row["subject"],
            "Arm": row["arm"] or "",
            "Visit": row["visit"],
            "Reason": REASONS[row["reason"]],
            "Measures": "; ".join(row["measures"]),
            "Row": row["row"] or cell(None),
        }
        for row in rows
    ]
    return Table.from_rows("left_out", "Every visit with no usable value, and its row.", named)


def agreement_table(result: Record, of_what: str) -> Table:
    named = [
        {
            "Measure": measure_name(row["measure"]),
            "Against": measure_name(row["against"]),
            "Pairs": row["pairs"],
            "Correlation": _estimate(row["correlation"], "score"),
            "Mean difference (limits)": _estimate(row["bias"]),
            "Kappa": _estimate(row["kappa"], "score"),
            "Same success, %": _estimate(row["same_success"], "percent"),
        }
        for row in result["agreement"]
    ]
    return Table.from_rows("agreement", f"Agreement with the clinicians on {of_what}.", named)


def on_off_table(result: Record) -> Table:
    named = [
        {
            "Subject": row["subject"],
            "Measure": measure_name(row["measure"]),
            "Treatment": row["arm"],
            "Periods": row["periods"],
            "Visits": row["visits"],
            "Mean": _with_grade(_estimate(row["mean"], kind), row["measure"], result),
            **_against_control(row, kind),
        }
        for row in result["effects"]
        for kind in ["score" if measure_kind(row["measure"]) == "score" else "amount"]
    ]
    caption = f"Each person's mean under each treatment, against {result['control']}."
    return Table.from_rows("on_off", caption, named)


def _key_columns(row: Record) -> NamedRow:
    keys = {"Measure": measure_name(row["measure"]), "Visit": row["visit"], "Arm": row["arm"]}
    return keys | {key.capitalize(): row[key] for key in ("subjects", "imputed") if key in row}


def _against_control(row: Record, kind: str) -> NamedRow:
    heading = "Difference, points" if kind == "percent" else "Difference"
    return {heading: _estimate(row["difference"], kind), "p": cell(row["p"], "p")}


def _estimate(estimate: Record | None, kind: str = "amount") -> Cell:
    return cell(estimate["value"] if estimate and estimate["low"] is None else estimate, kind)


def measure_name(measure: str) -> str:
    """Name a measure for display, as in `Inflammatory count, clinician`."""
    kind, _, lesion_type = measure.removeprefix(rater := rater_of(measure)).partition("_")
    words = f"{lesion_type.replace('_', ' ')} {kind}".strip().capitalize()
    return words + {CLINICIAN: ", clinician", REVIEWED: ", after review", "": ""}[rater]
