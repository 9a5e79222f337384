"""The plots of a trial's endpoints, and of one person on and off a treatment."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import cycle, groupby

import numpy as np
from matplotlib.figure import Figure

from acnegrade.blocks import Block, Plot
from acnegrade.longitudinal.measures import measure_kind
from acnegrade.report.endpoint_tables import measure_name
from acnegrade.report.figures import COLOURS, GREY, MARKERS
from acnegrade.report.schedule import visit_times
from acnegrade.store.records import Record

MOST_DIARIES = 12


def plots_over_time(result: Record) -> list[Plot]:
    def series(rows: Sequence[Record], measure: str, key: str) -> dict[str, dict[str, Record]]:
        measured = [row for row in rows if row["measure"] == measure and row[key]]
        return {a: {r["visit"]: r[key] for r in measured if r["arm"] == a} for a in result["arms"]}

    found, visits = [], visit_times(result)
    for measure in result["measures"]:
        words = measure_name(measure)
        if measure_kind(measure) == "grade":
            what = "IGA success" if result["success_is"] == "iga" else "Two grades better"
            figure = _plot_arms(
                series(result["success"], measure, "share"), visits, f"{what}, %", 100
            )
            figure.axes[0].set_ylim(-3, 103)
            caption = f"{words}: the share of successes, with 95% intervals."
            found.append(Plot(f"success_{measure}", caption, figure))
        else:
            changes = series(result["change"], measure, "adjusted")
            caption = f"{words}: mean change from baseline, with 95% intervals."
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


def diary_plots(result: Record) -> Iterator[Block]:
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
            f"{measure_name(measure)} of subject {subject}. A line is the mean of a period.",
            _plot_diary(points, measure, arms, measure_name(measure)),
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
