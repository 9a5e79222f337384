"""The plots of a study's endpoints."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import cycle, groupby

import numpy as np
from matplotlib.figure import Figure

from acnegrade.report.figures import COLOURS, MARKERS
from acnegrade.store.records import Record
from acnegrade.treatment.visit_names import DURING, parse_moment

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
