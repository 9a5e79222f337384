"""What results are shown as: numbers, findings, tables and plots.

The page, the terminal, the CSV files and the LaTeX are all made from these, so they agree.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Estimate = dict[str, Any]  # a `value`, and the `low` and `high` ends of its interval

# For each kind of number: its heading, the factor that it is shown with, and its decimals.
NUMBER_KINDS = {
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


class Severity(IntEnum):
    """How much a finding matters, worst first."""

    ALERT = -1  # a clinic must know it, whatever the scores are
    INVALID = 0  # the scores do not show what they seem to
    HARM = 1  # a patient who needs care may not get it
    WEAKNESS = 2  # the model is poor at something else
    BIAS = 3  # the scores may be too high
    UNCERTAINTY = 4  # the data are too few to tell
    NOTE = 5


class Finding(NamedTuple):
    """Something that limits the meaning of a result, in words for its reader."""

    severity: Severity
    text: str
    share: float = 0  # how much it touches, which orders the findings of one severity


def worst_first(findings: Iterable[Finding]) -> list[str]:
    """Return the findings' texts, in the order of their severity."""
    ordered = sorted(findings, key=lambda finding: (finding.severity, -finding.share))
    return [finding.text for finding in ordered]


def heading(kind: str) -> str:
    return NUMBER_KINDS[kind][0]


def in_unit(value: float, kind: str) -> float:
    return value * NUMBER_KINDS[kind][1]


def format_number(value: float | None, kind: str) -> str:
    """Write a number in the unit and with the decimals of its kind."""
    if value is None:
        return NOTHING
    if kind == "p" and value < 0.0001:
        return "< 0.0001"
    return f"{in_unit(value, kind):z.{NUMBER_KINDS[kind][2]}f}"


def format_interval(estimate: Estimate, kind: str) -> str:
    """Write an estimate's interval, as in `0.61 to 0.78`."""
    if estimate["low"] is None:
        return TOO_FEW
    return f"{format_number(estimate['low'], kind)} to {format_number(estimate['high'], kind)}"


def format_estimate(estimate: Estimate | None, kind: str) -> str:
    """Write an estimate with its interval, as in `0.70 (0.61 to 0.78)`."""
    return (
        f"{format_number(estimate['value'], kind)} ({format_interval(estimate, kind)})"
        if estimate
        else NOTHING
    )


def format_percent(share: Estimate) -> str:
    """Write a share in percent, for use in a sentence."""
    return f"{format_number(share['value'], 'percent')}% ({format_interval(share, 'percent')})"


def model_label(name: str, statistics: dict[str, Any]) -> str:
    return f"{name} {PRIVILEGED}" if name in statistics["privileged"] else name


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""
    values: tuple[object, ...] = ()  # unrounded: the value and, with an interval, its two ends
    shade: float = 0

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


Row = Sequence[Cell | str | int]
NamedRow = Mapping[str, Any]  # its cells, by their columns' headings


def cell(value: float | Estimate | None, kind: str = "amount") -> Cell:
    """Make the cell for a number, or for an estimate with its interval."""
    if value is None:
        return Cell(NOTHING)
    if not isinstance(value, dict):
        return Cell(format_number(value, kind), values=(in_unit(value, kind),))
    given = (value[name] for name in ("value", "low", "high"))
    ends = tuple(None if end is None else in_unit(end, kind) for end in given)
    return Cell(format_number(value["value"], kind), format_interval(value, kind), ends)


@dataclass(frozen=True)
class Table:
    """A page shows a table of one row as key figures, and gives it no number."""

    name: str  # of its files
    caption: str
    header: Sequence[str]
    rows: Sequence[Row]
    links: Mapping[str, str] = field(default_factory=dict)  # the page's id for a cell's "; " parts

    @classmethod
    def from_rows(cls, name: str, caption: str, rows: Iterable[NamedRow]) -> "Table":
        rows = list(rows)
        header = list(rows[0]) if rows else []
        cells = [[row.get(column, cell(None)) for column in header] for row in rows]
        return cls(name, caption, header, cells)

    @property
    def cells(self) -> list[list[Cell]]:
        return [
            [c if isinstance(c, Cell) else Cell(str(c), values=(c,)) for c in row]
            for row in self.rows
        ]

    @property
    def is_text(self) -> list[bool]:
        """Tell for each column whether it holds text."""
        return [all(isinstance(c, str) for c in column) for column in zip(*self.rows, strict=True)]


@dataclass(frozen=True)
class Plot:
    name: str  # of its files
    caption: str
    figure: "Figure"


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Cautions:
    title: str
    lines: Sequence[str]
    most_open: int | None = None  # the further lines start folded


@dataclass(frozen=True)
class Verbatim:
    title: str
    text: str


# The plots of a list stand side by side.
Block = str | Heading | Cautions | Verbatim | Table | Plot | list[Plot]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]
    synthetic: bool = False
    summary: str = ""  # with one, the section starts folded behind it


def number_blocks(sections: Iterable[Section]) -> dict[tuple[str, str], str]:
    """Return what a page calls each table and figure, by its kind and name."""
    blocks = [block for section in sections for block in section.blocks]
    names = {
        "Table": [b.name for b in blocks if isinstance(b, Table) and len(b.rows) != 1],
        "Figure": [plot.name for block in blocks if isinstance(block, list) for plot in block],
    }
    return {
        (kind, name): f"{kind} {number}"
        for kind, listed in names.items()
        for number, name in enumerate(listed, start=1)
    }


def align_columns(rows: Sequence[Sequence[str]]) -> str:
    """Lay rows out for the terminal, with a space for each unprintable character."""
    rows = [["".join(c if c.isprintable() else " " for c in text) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)
