"""How each kind of number is named and rounded, on the page and in the terminal alike."""

from typing import Any

# Its heading, the factor that it is shown with, and its decimals.
KINDS = {
    "accuracy": ("Accuracy, %", 100, 1),
    "balanced_accuracy": ("Balanced accuracy", 1, 3),
    "macro_f1": ("Macro-F1", 1, 3),
    "kappa": ("Kappa", 1, 3),
    "grade_mae": ("Grade MAE", 1, 3),
    "count_mae": ("Count MAE", 1, 2),
    "nll": ("NLL", 1, 3),
    "brier": ("Brier", 1, 3),
    "ece": ("ECE", 1, 3),
    "percent": ("", 100, 1),
    "score": ("", 1, 3),
    "amount": ("", 1, 2),
    "p": ("", 1, 4),
}
NOTHING = "-"
TOO_FEW = "too few"  # subjects for an interval
PRIVILEGED = "(privileged)"


def heading(kind: str) -> str:
    return KINDS[kind][0]


def in_unit(value: float, kind: str) -> float:
    return value * KINDS[kind][1]


def number(value: float | None, kind: str) -> str:
    if value is None:
        return NOTHING
    if kind == "p" and value < 0.0001:
        return "< 0.0001"
    return f"{in_unit(value, kind):z.{KINDS[kind][2]}f}"


def span(estimate: dict[str, Any], kind: str) -> str:
    if estimate["low"] is None:
        return TOO_FEW
    return f"{number(estimate['low'], kind)} to {number(estimate['high'], kind)}"


def with_span(estimate: dict[str, Any] | None, kind: str) -> str:
    return f"{number(estimate['value'], kind)} ({span(estimate, kind)})" if estimate else NOTHING


def in_percent(share: dict[str, Any]) -> str:
    """Write a share in percent, for use in a sentence."""
    return f"{number(share['value'], 'percent')}% ({span(share, 'percent')})"


def model_label(name: str, statistics: dict[str, Any]) -> str:
    return f"{name} {PRIVILEGED}" if name in statistics["privileged"] else name
