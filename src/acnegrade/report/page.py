"""The report as one page and as files, and the stage that writes a study's."""

import warnings
from collections.abc import Mapping
from itertools import starmap
from pathlib import Path

import matplotlib

from acnegrade.pages.blocks import Table
from acnegrade.pages.html import render
from acnegrade.report.exports import export_plot, export_table
from acnegrade.report.figures import STYLE
from acnegrade.report.headline import headline_table
from acnegrade.report.outline import outline
from acnegrade.report.results import CohortResults
from acnegrade.report.study_results import StudyResults
from acnegrade.store.atomic import published
from acnegrade.workflow.config import ReportJob
from acnegrade.workflow.study import Study


def write_report(job: ReportJob, out: Path, files: Path, headline: Path) -> None:
    study = Study(job.config)
    cohorts = {name: StudyResults.of(study, name) for name in study.sources}
    write_page(job.config.study, cohorts, out, files)
    scored = {}
    for name in study.graded:
        scored[name] = cohorts[name].statistics
        scored |= {f"{name} to {target}": its for target, its in cohorts[name].transfers.items()}
    with published(headline) as draft:
        draft.write_text("\n".join(starmap(headline_table, scored.items())), encoding="utf-8")


def write_page(title: str, cohorts: Mapping[str, CohortResults], out: Path, files: Path) -> None:
    """The folder `files` gets the page's tables and figures."""
    with published(files) as folder, matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # In an SVG, the browser's fonts draw the glyph.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        folder.mkdir()
        sections = [section for section in outline(cohorts, folder) if section.blocks]
        pictures = {}
        for section in sections:
            for block in section.blocks:
                if isinstance(block, Table):
                    export_table(block, folder / "tables", section.synthetic)
                for plot in block if isinstance(block, list) else ():
                    pictures[plot.name] = export_plot(plot, folder / "figures", section.synthetic)
    drawn = [name for name, cohort in cohorts.items() if cohort.synthetic]
    values = {"study": title, "drawn": drawn, "files": files.name}
    page = render(
        Path(__file__).with_name("report.html"), sections=sections, pictures=pictures, **values
    )
    with published(out) as draft:
        draft.write_text(page, encoding="utf-8")
