"""How each metric is named and rounded, on the page and in the terminal alike."""

from acnegrade.store.records import Record

# Its heading, the factor that it is shown with, and its decimals.
METRICS = {
    "accuracy": ("Accuracy, %", 100, 1),
    "balanced_accuracy": ("Balanced accuracy", 1, 3),
    "macro_f1": ("Macro-F1", 1, 3),
    "kappa": ("Kappa", 1, 3),
    "grade_mae": ("Grade MAE", 1, 3),
    "count_mae": ("Count MAE", 1, 2),
    "nll": ("NLL", 1, 3),
    "brier": ("Brier", 1, 3),
    "ece": ("ECE", 1, 3),
}
NOTHING = "-"


def heading(metric: str) -> str:
    return METRICS[metric][0]


def number(value: float | None, metric: str) -> str:
    _, factor, decimals = METRICS[metric]
    return NOTHING if value is None else f"{value * factor:z.{decimals}f}"


def span(estimate: Record, metric: str) -> str:
    return f"{number(estimate['low'], metric)} to {number(estimate['high'], metric)}"


def p_value(p: float) -> str:
    return "< 0.0001" if p < 0.0001 else f"{p:.4f}"


def model_label(name: str, statistics: Record) -> str:
    return f"{name} (privileged)" if name in statistics["privileged"] else name
