"""Sections as one page, their tables as CSV and LaTeX, and their figures as SVG and PDF."""

import base64
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from pathlib import Path

import matplotlib

from acnegrade.blocks import Plot, Section, Table, number_blocks
from acnegrade.report.figures import STYLE
from acnegrade.report.html import render
from acnegrade.text import write_csv

LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[]*"},  # after \\, these would be read as its options
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "‖": r"$\|$",
        "Δ": r"$\Delta$",
    }
)


def publish(
    title: str,
    outline: Callable[[Path], Iterable[Section]],
    drawn: Sequence[str],
    out: Path,
    folder: Path,
    template: str = "report.html",
) -> None:
    """Write the page to `out`, and its tables and figures into `folder`.

    `outline` is called with that folder, in the plots' style. `drawn` are the synthetic cohorts.
    """
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # In an SVG, the browser's fonts draw the glyph.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        folder.mkdir()
        sections = [section for section in outline(folder) if section.blocks]
        pictures = {}
        for section in sections:
            for block in section.blocks:
                if isinstance(block, Table):
                    export_csv(block, folder / f"tables/{block.name}.csv", section.synthetic)
                    tex = folder / f"tables/{block.name}.tex"
                    tex.write_text(_latex(block, section.synthetic), encoding="utf-8")
                for plot in block if isinstance(block, list) else ():
                    pictures[plot.name] = export_plot(plot, folder / "figures", section.synthetic)
    page = render(
        template,
        study=title,
        drawn=drawn,
        files=folder.name,
        sections=sections,
        pictures=pictures,
        numbers=number_blocks(sections),
    )
    out.write_text(page, encoding="utf-8")


def export_csv(table: Table, path: Path, synthetic: bool) -> None:
    """Write a table unrounded. An estimate takes three columns: its value and its two ends."""
    header, columns = [], []
    for name, cells in zip(table.header, zip(*table.cells, strict=True), strict=True):
        parts = list(zip_longest(*(c.values or (None,) for c in cells)))
        header += [name + suffix for suffix in ("", ", low", ", high")[: len(parts)]]
        columns += parts
    if synthetic:
        header, columns = [*header, "Data"], [*columns, ("synthetic",) * len(table.rows)]
    write_csv(path, header, zip(*columns, strict=True))


def export_plot(plot: Plot, folder: Path, synthetic: bool) -> str:
    """Write a plot as SVG and PDF, undated so that runs agree, and return it as a data URL."""
    folder.mkdir(exist_ok=True)
    if synthetic:
        plot.figure.supxlabel("Synthetic data", fontsize=8, color="#8a5a00", x=0.99, ha="right")
    svg = folder / f"{plot.name}.svg"
    plot.figure.savefig(svg, metadata={"Date": None})
    plot.figure.set_layout_engine("none")
    plot.figure.savefig(folder / f"{plot.name}.pdf", metadata={"CreationDate": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.read_bytes()).decode()


def _latex(table: Table, synthetic: bool) -> str:
    """Write a table as LaTeX, for the package booktabs."""

    def escaped(text: str) -> str:
        return " ".join(text.split()).translate(LATEX)

    def line(texts: Iterable[str]) -> str:
        return " & ".join(map(escaped, texts)) + r" \\"

    columns = "".join("l" if is_text else "r" for is_text in table.is_text)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escaped(table.caption + ' Synthetic data.' * synthetic)}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        line(table.header),
        r"\midrule",
        *(line(map(str, row)) for row in table.cells),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
