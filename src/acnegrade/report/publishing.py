"""Sections as one page, and their tables and figures as files."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import matplotlib

from acnegrade.pages.blocks import Section, Table
from acnegrade.pages.html import render
from acnegrade.report.exports import export_plot, export_table
from acnegrade.report.figures import STYLE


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
