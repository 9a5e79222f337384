"""The tables and plots of a study's endpoints."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import cycle, groupby

import numpy as np
from matplotlib.figure import Figure

from acnegrade.blocks import Cell, NamedRow, Table, cell
from acnegrade.cohorts.timeline import DURING, parse_moment
from acnegrade.longitudinal.visit_sheet import CLINICIAN, measure_kind
from acnegrade.report.figures import COLOURS, MARKERS
from acnegrade.store.records import Record

# MERGED treatment.plots: The plots of a study's endpoints.

SIZE = (4.6, 3.3)  # inches
GREY = "#56616d"  # the control's


def by_arm(
    series: Mapping[str, Mapping[str, Record]], visits: Sequence[str], label: str, factor: int = 1
) -> Figure:
    """Each arm's estimate at each visit, from 0 at the baseline. The control comes first."""
    figure = Figure(figsize=SIZE)
    axes, times, drawn = figure.subplots(), _times(visits), []
    looks = zip(series.values(), cycle([GREY, *COLOURS]), cycle(MARKERS), strict=False)
    for number, (by_visit, colour, marker) in enumerate(looks):
        nudge = 0.015 * times[visits[-1]] * (number - (len(series) - 1) / 2)
        x = np.array([times[visit] + nudge for visit in by_visit])
        value, low, high = (
            factor * np.array([point[end] for point in by_visit.values()], float)
            for end in ("value", "low", "high")
        )
        axes.vlines(x, low, high, color=colour, linewidth=1.5)
        drawn += axes.plot([0, *x], [0, *value], color=colour, marker=marker, markersize=5)
    slant = 30 if sum(map(len, visits)) > 45 else 0
    axes.set_xticks(list(times.values()), visits, rotation=slant, ha="right" if slant else "center")
    axes.set_ylabel(label)
    figure.legend(drawn, list(series), loc="outside upper left", ncols=3)
    return figure


def _times(visits: Sequence[str]) -> dict[str, float]:
    """In days where the names tell them, and otherwise evenly spaced."""
    moments = filter(None, map(parse_moment, visits[1:]))
    days = [
        0,
        *(moment.number for moment in moments if (moment.stage, moment.series) == (DURING, "days")),
    ]
    in_days = len(days) == len(visits) and days == sorted(set(days))
    return dict(zip(visits, days if in_days else range(len(visits)), strict=True))


def diary(points: Sequence[Record], measure: str, arms: Sequence[str], label: str) -> Figure:
    """One person's values over time, with a line at each period's mean."""
    figure = Figure(figsize=(7, 2.6))
    axes, drawn = figure.subplots(), {}
    if is_dated := all(point["date"] for point in points):
        dates = [datetime.fromisoformat(point["date"]) for point in points]
        times = [(date - dates[0]).total_seconds() / 86_400 for date in dates]
    else:
        times = list(range(1, len(points) + 1))
    shown = [(x, p) for x, p in zip(times, points, strict=True) if measure in p["values"]]
    looks = dict(zip(arms, zip(cycle([GREY, *COLOURS]), cycle(MARKERS)), strict=False))
    for (_, arm), period in groupby(shown, lambda pair: (pair[1]["period"], pair[1]["arm"])):
        x, y = np.array([(time, point["values"][measure]) for time, point in period]).T
        colour, marker = looks[arm]
        [drawn[arm]] = axes.plot(x, y, marker, color=colour, markersize=4)
        axes.hlines(y.mean(), x[0], x[-1], color=colour, linewidth=2)
    axes.set(xlabel="Days from the first visit" if is_dated else "Visit", ylabel=label)
    figure.legend(list(drawn.values()), list(drawn), loc="outside upper left", ncols=4)
    return figure


# MERGED treatment.tables: The tables of a study's endpoints. The terminal shows their rows for the primary visit.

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


def change_table(rows: Iterable[Record], control: str, name: str = "change") -> Table:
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


def success_table(rows: Sequence[Record], kind: str | None, name: str = "success") -> Table:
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


def flow_table(rows: Iterable[Record], name: str = "flow") -> Table:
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
