"""The kinds of plot. Colours are Okabe and Ito's, and series differ in shape too."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from acnegrade.blocks import PRIVILEGED
from acnegrade.store.records import Record

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#56616d"
MARKERS = "os^DvPX*"
SMALL = (3.7, 3.1)  # inches; it is readable on a phone
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # users' names may hold a $
    "svg.hashsalt": "acnegrade",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e3e6ea",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}

Points = Sequence[Sequence[float]]


def forest_plot(shares: Sequence[tuple[str, Record]], x: str, reference: float) -> Figure:
    """Draw labelled shares in percent, with their intervals. A privileged one is hollow."""
    figure, axes = _blank((6.4, 0.9 + 0.26 * len(shares)), x, "")
    for row, (label, share) in enumerate(shares):
        low, value, high = (100 * share[name] for name in ("low", "value", "high"))
        privileged = label.endswith(PRIVILEGED)
        colour = COLOURS[privileged]
        axes.plot([low, high], [row, row], color=colour, linewidth=2)
        axes.plot(value, row, "o", color=colour, markerfacecolor="white" if privileged else colour)
    axes.axvline(reference, color=GREY, linewidth=1)
    axes.set_yticks(range(len(shares)), [label for label, _ in shares])
    axes.set_ylim(len(shares) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)
    return figure


def line_plot(
    series: Mapping[str, Points], x: str, y: str, log_x: bool = False, marks: int = 1
) -> Figure:
    """Draw a line for each series. `marks` is the step between the points that get a marker."""
    figure, axes = _blank((SMALL[0], SMALL[1] + 0.2 * len(series)), x, y)
    drawn = []
    for points, colour, marker in zip(
        series.values(), cycle(COLOURS), cycle(MARKERS), strict=False
    ):
        drawn += axes.plot(
            *np.array(points).T[:2], color=colour, marker=marker, markersize=4, markevery=marks
        )
    if log_x:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    figure.legend(drawn, list(series), loc="outside upper left")
    return figure


def band_plot(series: Mapping[str, Mapping[int, Record]], x: str, y: str) -> Figure:
    """Draw shares in percent with their intervals, against sizes that double."""
    lines = {
        name: [(n, 100 * shares[n]["value"]) for n in shares] for name, shares in series.items()
    }
    figure = line_plot(lines, x, y, log_x=True)
    for shares, colour in zip(series.values(), cycle(COLOURS), strict=False):
        low, high = ([100 * share[end] for share in shares.values()] for end in ("low", "high"))
        figure.axes[0].fill_between(list(shares), low, high, color=colour, alpha=0.15, linewidth=0)
    return figure


def decision_curve_plot(series: Mapping[str, Points], prevalence: float) -> Figure:
    """Draw net benefit against the threshold, beside referring everybody and nobody."""
    in_percent = {name: (100 * np.array(values)).tolist() for name, values in series.items()}
    figure = line_plot(in_percent, "Risk from which to refer, %", "Net benefit per 100", marks=2)
    axes, thresholds = figure.axes[0], np.linspace(0, 0.95, 96)
    everybody = prevalence - (1 - prevalence) * thresholds / (1 - thresholds)
    axes.plot(100 * thresholds, 100 * everybody, "--", color=GREY, linewidth=1, label="refer all")
    axes.axhline(0, color=GREY, linewidth=1, label="refer none")
    axes.set(xlim=(0, 95), ylim=(-25 * prevalence, 125 * prevalence))
    axes.legend(loc="upper right", ncols=2, borderaxespad=0)
    return figure


def reliability_plot(scores: Record, title: str) -> Figure:
    """Draw a model's accuracy in each bin of confidence, above the bin's size."""
    bins = zip(scores["reliability"], scores["accuracy_by_bin"], strict=True)
    figure, axes = _blank(SMALL, "Confidence", "Accuracy")
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
    for place, ((confidence, _, size), accuracy) in enumerate(bins):
        axes.plot([confidence] * 2, [accuracy["low"], accuracy["high"]], color=COLOURS[0])
        axes.plot(confidence, accuracy["value"], "o", color=COLOURS[0], markersize=4)
        axes.text(confidence, -0.09 - 0.06 * (place % 2), str(size), ha="center", fontsize=8)
    axes.set(title=title, xlim=(0, 1.05), ylim=(-0.18, 1.03), yticks=np.arange(6) / 5)
    return figure


def confusion_plot(confusion: Sequence[Sequence[int]], grades: Sequence[str], title: str) -> Figure:
    """Draw a confusion matrix. Agreement is blue, error orange, each by its share of the row."""
    figure, axes = _blank(SMALL, "Model's grade", "Reference grade")
    for (row, column), number in np.ndenumerate(confusion):
        share = number / max(sum(confusion[row]), 1)
        colour = (COLOURS[5], 0.15 + 0.7 * share) if row == column else (COLOURS[4], 0.8 * share)
        axes.bar(column, 1, 1, row - 0.5, color=colour, edgecolor="#d9dee4", linewidth=0.5)
        axes.text(column, row, str(number or ""), ha="center", va="center", fontsize=11)
    places, names = range(len(grades)), [fill(grade, 9, break_long_words=False) for grade in grades]
    axes.set_xticks(places, names, rotation=0 if len(grades) < 5 else 35, fontsize=8)
    axes.set_yticks(places, names, fontsize=8)
    axes.set(title=title, xlim=(-0.5, len(grades) - 0.5), ylim=(len(grades) - 0.5, -0.5))
    axes.grid(visible=False)
    return figure


def parity_plot(points: Points, title: str) -> Figure:
    figure = scatter_plot(points, title, "Reference count", "Model's count")
    ends = np.array([-0.04, 1.04]) * max(np.max(points), 1)
    figure.axes[0].plot(ends, ends, color=GREY, linewidth=1, linestyle="--")
    figure.axes[0].set(xlim=ends, ylim=ends)
    return figure


def scatter_plot(
    points: Points,
    title: str,
    x: str,
    y: str,
    levels: Mapping[str, float] | None = None,
    y_range: tuple[float, float] | None = None,
) -> Figure:
    figure, axes = _blank(SMALL, x, y)
    axes.plot(
        *np.array(points).T, "o", color=COLOURS[0], markersize=4, alpha=0.55, markeredgewidth=0
    )
    for (name, level), style in zip((levels or {}).items(), cycle(["--", "-"]), strict=False):
        axes.axhline(level, color=COLOURS[1], linewidth=1, linestyle=style)
        axes.annotate(name, (1, level), xycoords=("axes fraction", "data"), ha="right", va="bottom")
    axes.set(title=title, ylim=y_range)
    return figure


def box_plot(groups: Mapping[str, Sequence[float]], title: str, x: str, y: str) -> Figure:
    """Draw box plots of values from 0 to 1."""
    figure, axes = _blank(SMALL, x, y)
    looks: dict[str, Any] = {"medianprops": {"color": COLOURS[1]}, "flierprops": {"markersize": 3}}
    axes.boxplot(list(groups.values()), tick_labels=list(groups), **looks)
    axes.set(title=title, ylim=(-0.03, 1.03))
    axes.tick_params(axis="x", labelsize=8)
    return figure


def _blank(size: tuple[float, float], x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size)
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    return figure, axes
