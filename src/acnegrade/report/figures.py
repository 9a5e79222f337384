"""Figures, as SVG for the page to embed."""

import base64
import io

import matplotlib
from matplotlib.figure import Figure

from acnegrade.report.numbers import model_label
from acnegrade.store.records import Record

AUTOMATIC, PRIVILEGED = "#0b5c96", "#8a5a00"


def accuracy_plot(statistics: Record) -> str:
    """Each model's test accuracy and its interval, as a data URL."""
    models = statistics["test"]["models"]
    figure = Figure(figsize=(6.4, 0.8 + 0.34 * len(models)), layout="constrained")
    axes = figure.subplots()
    for row, (name, model) in enumerate(models.items()):
        low, value, high = (100 * model["metrics"]["accuracy"][k] for k in ("low", "value", "high"))
        privileged = name in statistics["privileged"]
        colour = PRIVILEGED if privileged else AUTOMATIC
        axes.plot([low, high], [row, row], color=colour, linewidth=2)
        axes.plot(value, row, "o", color=colour, markerfacecolor="white" if privileged else colour)
    axes.set_yticks(range(len(models)), [model_label(name, statistics) for name in models])
    axes.set_ylim(len(models) - 0.5, -0.5)
    photos = "synthetic test photos" if statistics["synthetic"] else "test photos"
    axes.set_xlabel(f"Accuracy on {photos}, % (95% interval)")
    axes.grid(axis="x", color="#e3e6ea")
    axes.tick_params(length=0)
    for spine in axes.spines.values():
        spine.set_visible(False)
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "acnegrade"}):  # the same bytes on every run
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
