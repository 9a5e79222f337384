"""The report as one page and as files, and the stage that writes a study's."""

from collections.abc import Mapping
from functools import partial
from itertools import starmap
from pathlib import Path

from acnegrade.pages.blocks import Table
from acnegrade.pages.html import render
from acnegrade.report.exports import export_csv
from acnegrade.report.headline import headline_table
from acnegrade.report.outline import outline
from acnegrade.report.publishing import publish
from acnegrade.report.results import CohortResults
from acnegrade.report.sections.private import FOLDER, PAGE, private_sections
from acnegrade.report.study_results import StudyResults
from acnegrade.store.output_folder import OutputFolder
from acnegrade.workflow.config import ReportJob
from acnegrade.workflow.paths import RESULTS
from acnegrade.workflow.study import Study


def write_report(job: ReportJob, out: Path, headline: Path) -> None:
    study = Study(job.config)
    cohorts = {name: StudyResults.from_study(study, name) for name in study.sources}
    scored = {}
    for name in study.graded:
        scored[name] = cohorts[name].statistics
        scored |= {
            f"{name} to {target}": transfer for target, transfer in cohorts[name].transfers.items()
        }
    text, files = "\n".join(starmap(headline_table, scored.items())), RESULTS["report_files"].path
    with OutputFolder(out.parent) as output, output.replace("report") as staging:
        write_page(job.config.study, cohorts, staging / out.name, staging / files)
        write_private(job.config.study, cohorts, staging)
        (staging / headline.name).write_text(text, encoding="utf-8")


def write_page(title: str, cohorts: Mapping[str, CohortResults], out: Path, files: Path) -> None:
    """The folder `files` gets the page's tables and figures."""
    drawn = [name for name, cohort in cohorts.items() if cohort.synthetic]
    publish(title, partial(outline, cohorts), drawn, out, files)


def write_private(title: str, cohorts: Mapping[str, CohortResults], beside: Path) -> None:
    """Write what the report leaves out, as a page and as CSV files, each marked by its name."""
    (folder := beside / FOLDER).mkdir()
    sections = list(private_sections(cohorts))
    for section in sections:
        for table in (block for block in section.blocks if isinstance(block, Table)):
            export_csv(table, folder / f"private_{table.name}.csv", section.synthetic)
    page = render(Path(__file__).with_name("private.html"), study=title, sections=sections)
    (beside / PAGE).write_text(page, encoding="utf-8")
