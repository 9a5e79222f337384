"""Sections as one page, their tables as CSV and LaTeX, and their figures as SVG and PDF."""

import base64
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from pathlib import Path

import matplotlib

from acnegrade.blocks import Plot, Section, Table
from acnegrade.report.figures import STYLE
from acnegrade.report.html import render
from acnegrade.text import write_csv

# MERGED report.exports: Tables as CSV and LaTeX, and figures as SVG and PDF.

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


def export_table(table: Table, folder: Path, synthetic: bool) -> None:
    export_csv(table, folder / f"{table.name}.csv", synthetic)
    (folder / f"{table.name}.tex").write_text(latex(table, synthetic), encoding="utf-8")


def export_csv(table: Table, path: Path, synthetic: bool) -> None:
    """An estimate takes three columns: its value, and its interval's ends."""
    header, columns = [], []
    for name, cells in zip(table.header, zip(*table.cells, strict=True), strict=True):
        parts = list(zip_longest(*(c.values or (None,) for c in cells)))
        header += [name + suffix for suffix in ("", ", low", ", high")[: len(parts)]]
        columns += parts
    if synthetic:
        header, columns = [*header, "Data"], [*columns, ("synthetic",) * len(table.rows)]
    write_csv(path, header, zip(*columns, strict=True))


def latex(table: Table, synthetic: bool) -> str:
    """It needs the package booktabs."""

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


def export_plot(plot: Plot, folder: Path, synthetic: bool) -> str:
    """Returns it as a data URL. With no date in them, the files are the same on every run."""
    folder.mkdir(exist_ok=True)
    if synthetic:
        plot.figure.supxlabel("Synthetic data", fontsize=8, color="#8a5a00", x=0.99, ha="right")
    svg = folder / f"{plot.name}.svg"
    plot.figure.savefig(svg, metadata={"Date": None})
    plot.figure.set_layout_engine("none")
    plot.figure.savefig(folder / f"{plot.name}.pdf", metadata={"CreationDate": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.read_bytes()).decode()


# MERGED report.publishing: Sections as one page, and their tables and figures as files.


def publish(
    title: str,
    outline: Callable[[Path], Iterable[Section]],
    drawn: Sequence[str],
    out: Path,
    folder: Path,
) -> None:
    """`outline` is given the `folder` for the files. `drawn` are the synthetic cohorts."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # In an SVG, the browser's fonts draw the glyph.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        folder.mkdir()
        sections = [section for section in outline(folder) if section.blocks]
        pictures = {}
        for section in sections:
            for block in section.blocks:
                if isinstance(block, Table):
                    export_table(block, folder / "tables", section.synthetic)
                for plot in block if isinstance(block, list) else ():
                    pictures[plot.name] = export_plot(plot, folder / "figures", section.synthetic)
    values = {"study": title, "drawn": drawn, "files": folder.name}
    page = render(
        Path(__file__).with_name("report.html"), sections=sections, pictures=pictures, **values
    )
    out.write_text(page, encoding="utf-8")
