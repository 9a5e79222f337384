"""A study's endpoints as a page, a folder of files, and text for the terminal."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import cycle, groupby
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from acnegrade.blocks import (
    Block,
    Cautions,
    Cell,
    NamedRow,
    Plot,
    Section,
    Table,
    align_columns,
    cell,
)
from acnegrade.errors import NOTICE, some
from acnegrade.longitudinal.visit_sheet import CLINICIAN, measure_kind
from acnegrade.report.figures import COLOURS, MARKERS
from acnegrade.report.publishing import publish
from acnegrade.report.schedule import schedule_table, visit_times
from acnegrade.store.records import Record, write_record

FIGURES_FILE = "endpoints.json"
PAGE_FILE = "endpoints.html"
FILES_FOLDER = "paper"
NAMES = (FIGURES_FILE, PAGE_FILE)
GREY = "#56616d"  # the control's
MOST_DIARIES = 12
MOST_NOTICES = 20
PARALLEL = (
    "At each visit, the change from baseline was compared between arms by analysis of covariance, "
    "with the baseline value as the covariate, in the subjects who had both values. Adjusted "
    "changes are at the mean baseline. Shares have Wilson's interval, and their differences have "
    "Newcombe's interval and Fisher's exact test. Intervals are 95%, and p-values are two-sided "
    "and not adjusted for the number of arms, visits or measures."
)
ON_OFF = (
    "Each person was compared with themselves. An unbroken run of visits under one treatment is a "
    "period, and the periods' means were compared by least squares, which for two treatments is "
    "Student's t-test. Intervals are 95%, and p-values are two-sided and not adjusted. Nothing "
    "allows for an effect that lasts into the next period, or for a steady trend."
)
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


def write_endpoints(result: Record, out: Path) -> None:
    write_record(out / FIGURES_FILE, "endpoints", result)
    title = f"endpoints of {Path(result['table']).name}"
    drawn = ["the model's training set"] * result["synthetic"]
    publish(title, lambda _: _sections(result), drawn, out / PAGE_FILE, out / FILES_FOLDER)


def endpoints_text(result: Record) -> str:
    parts = ["The model learnt from SYNTHETIC photos.\n"] * result["synthetic"]
    for table in _headline_tables(result):
        rows = [list(map(str, row)) for row in table.cells]
        parts.append(f"{table.caption}\n{align_columns([table.header, *rows])}")
    return "\n".join([*parts, *_notices(result), f"Intervals are 95%. {NOTICE}"])


def _sections(result: Record) -> Iterator[Section]:
    def section(title: str, *blocks: Block) -> Section:
        kept = [b for b in blocks if b and (not isinstance(b, Table) or b.rows)]
        return Section(title, kept, result["synthetic"])

    notices, left_out = _notices(result), _left_out_table(result["left_out"])
    cautions = [Cautions("Notices", notices)] if notices else []
    if result["design"] == "on_off":
        yield section(
            "On and off the treatment", *_headline_tables(result), *_diaries(result), *cautions
        )
        yield section("Who is left out", left_out)
    else:
        yield section("Over time", _plots_over_time(result))
        yield section(f"At {result['primary_visit']}", *_headline_tables(result), *cautions)
        *effects, flow = _parallel_tables(result)
        yield section("At every visit", *effects)
        yield section("Who is left out", flow, left_out)
    deferred = "were kept" if result["deferred_are_kept"] else "were left out of its measures"
    yield section(
        "Methods",
        ON_OFF if result["design"] == "on_off" else PARALLEL,
        f"Visits that a model deferred {deferred}. Visits with other views than the subject's "
        "usual ones were left out. A count that adds several views counts their overlap twice. "
        "Grades are numbered from 0.",
    )


def _headline_tables(result: Record) -> list[Table]:
    """Return the tables that the page starts with, and that the terminal shows."""
    if result["design"] == "on_off":
        between = "the changes from one period to the next"
        tables = [
            _on_off_table(result["effects"], result["control"]),
            _agreement_table(result, between),
        ]
    else:
        visit = result["primary_visit"]
        *effects, flow = _parallel_tables(result, visit)
        tables = [*effects, _agreement_table(result, f"the change at {visit}"), flow]
        tables.append(schedule_table(result))
    return [table for table in tables if table.rows]


def _parallel_tables(result: Record, visit: str | None = None) -> list[Table]:
    """Return the tables of change, percent change, success and flow, at one visit or at all."""
    change, success, flow = (
        [row for row in result[key] if visit in (None, row["visit"])]
        for key in ("change", "success", "flow")
    )
    tables = [
        _change_table(change, result["control"]),
        _percent_table(change, result["control"]),
        _success_table(success, result["success_is"]),
        _flow_table(flow),
    ]
    return tables if visit else [replace(t, name=f"{t.name}_by_visit") for t in tables]


def _notices(result: Record) -> list[str]:
    """List the first few notices, and who is left out."""
    lines: list[str] = result["notices"][:MOST_NOTICES]
    if rest := result["notices"][MOST_NOTICES:]:
        lines.append(f"{len(rest)} more notices are in endpoints.json.")
    left = result["left_out"]
    for reason in REASONS:
        visits = [f"{r['subject']} at {r['visit']}" for r in left if r["reason"] == reason]
        if visits:
            lines.append(f"Left out ({reason.replace('_', ' ')}): {some(visits)}.")
    if any(row["reason"] == "deferred" for row in left):
        lines.append("Deferred visits are left out. --keep-deferred shows whether that matters.")
    return lines


def _change_table(rows: Iterable[Record], control: str) -> Table:
    named = [
        {
            **_key_columns(row),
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
    return Table.from_rows("change", caption, named)


def _percent_table(rows: Iterable[Record], control: str) -> Table:
    named = [
        {
            **_key_columns({**row, **relative}),
            "Adjusted change, %": _estimate(relative["adjusted"], "percent"),
            **_against_control(relative, "percent"),
        }
        for row in rows
        if (relative := row["relative"])
    ]
    caption = f"Percent change in counts that were above 0, and its difference from {control}."
    return Table.from_rows("percent_change", caption, named)


def _success_table(rows: Sequence[Record], kind: str | None) -> Table:
    named = [
        {
            **_key_columns({**row, **variant}, {"Counted": counted}),
            "Successes": row["successes"],
            "Share, %": _estimate(variant["share"], "percent"),
            **_against_control(variant, "percent"),
        }
        for counted in ("as observed", "missing as failure")
        for row in rows
        for variant in [row if counted == "as observed" else row["missing_as_failure"]]
    ]
    return Table.from_rows("success", f"{SUCCESS.get(kind or '')}.", named)


def _flow_table(rows: Iterable[Record]) -> Table:
    named = [
        {
            **_key_columns(row),
            "Analysed": row["analysed"],
            **{words: row[reason] for reason, words in REASONS.items() if reason in row},
        }
        for row in rows
    ]
    return Table.from_rows("flow", "Who is in the analysis, and why the others are not.", named, 16)


def _left_out_table(rows: Iterable[Record]) -> Table:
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


def _agreement_table(result: Record, of_what: str) -> Table:
    named = [
        {
            "Measure": _measure_name(row["measure"]),
            "Against": _measure_name(row["against"]),
            "Pairs": row["pairs"],
            "Correlation": _estimate(row["correlation"], "score"),
            "Mean difference (limits)": _estimate(row["bias"]),
            "Kappa": _estimate(row["kappa"], "score"),
            "Same success, %": _estimate(row["same_success"], "percent"),
        }
        for row in result["agreement"]
    ]
    return Table.from_rows("agreement", f"Agreement with the clinicians on {of_what}.", named)


def _on_off_table(rows: Iterable[Record], control: str) -> Table:
    named = [
        {
            "Subject": row["subject"],
            "Measure": _measure_name(row["measure"]),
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


def _key_columns(row: Record, more: NamedRow | None = None) -> NamedRow:
    start = {"Measure": _measure_name(row["measure"]), **(more or {})}
    return {**start, "Visit": row["visit"], "Arm": row["arm"], "Subjects": row["subjects"]}


def _against_control(row: Record, kind: str) -> NamedRow:
    heading = "Difference, points" if kind == "percent" else "Difference"
    return {heading: _estimate(row["difference"], kind), "p": cell(row["p"], "p")}


def _estimate(estimate: Record | None, kind: str = "amount") -> Cell:
    return cell(estimate["value"] if estimate and estimate["low"] is None else estimate, kind)


def _measure_name(measure: str) -> str:
    """Name a measure for display, as in `Inflammatory count, clinician`."""
    kind, _, lesion_type = measure.removeprefix(CLINICIAN).partition("_")
    words = f"{lesion_type.replace('_', ' ')} {kind}".strip().capitalize()
    return words + ", clinician" * measure.startswith(CLINICIAN)


def _plots_over_time(result: Record) -> list[Plot]:
    def series(rows: Sequence[Record], measure: str, key: str) -> dict[str, dict[str, Record]]:
        measured = [row for row in rows if row["measure"] == measure and row[key]]
        return {a: {r["visit"]: r[key] for r in measured if r["arm"] == a} for a in result["arms"]}

    found, visits = [], visit_times(result)
    for measure in result["measures"]:
        words = _measure_name(measure)
        if measure_kind(measure) == "grade":
            what = "IGA success" if result["success_is"] == "iga" else "Two grades better"
            figure = _plot_arms(
                series(result["success"], measure, "share"), visits, f"{what}, %", 100
            )
            figure.axes[0].set_ylim(-3, 103)
            caption = f"{words}: the share of successes as observed, with 95% intervals."
            found.append(Plot(f"success_{measure}", caption, figure))
        else:
            changes = series(result["change"], measure, "adjusted")
            caption = f"{words}: change from baseline, adjusted for baseline, with 95% intervals."
            name = "change_" + re.sub(r"[^\w-]", "_", measure)
            found.append(
                Plot(name, caption, _plot_arms(changes, visits, f"Change in {words.lower()}"))
            )
    return found


def _plot_arms(
    series: Mapping[str, Mapping[str, Record]],
    times: Mapping[str, float],
    label: str,
    factor: int = 1,
) -> Figure:
    """Plot each arm's estimate at each visit, from 0 at the baseline. The control comes first."""
    figure = Figure(figsize=(4.6, 3.3))
    axes, visits, drawn = figure.subplots(), list(times), []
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


def _diaries(result: Record) -> Iterator[Block]:
    people = [(s, list(group)) for s, group in groupby(result["course"], lambda p: p["subject"])]
    arms = list(dict.fromkeys([result["control"], *(point["arm"] for point in result["course"])]))
    diaries = [
        (s, points, m)
        for s, points in people
        for m in result["measures"]
        if any(m in p["values"] for p in points)
    ]
    yield [
        Plot(
            f"diary_{number}",
            f"{_measure_name(measure)} of subject {subject}. A line is the mean of a period.",
            _plot_diary(points, measure, arms, _measure_name(measure)),
        )
        for number, (subject, points, measure) in enumerate(diaries[:MOST_DIARIES], start=1)
    ]
    if diaries[MOST_DIARIES:]:
        yield f"Only the first {MOST_DIARIES} plots are drawn. Choose subjects with --where."


def _plot_diary(points: Sequence[Record], measure: str, arms: Sequence[str], label: str) -> Figure:
    """Plot one person's values over time, with a line at each period's mean."""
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
