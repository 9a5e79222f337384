"""The report's sections in their order, and the stage that writes a study's report."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from acnegrade.blocks import Block, Cautions, Plot, Section, Table
from acnegrade.report.headline import headline_table
from acnegrade.report.html import render
from acnegrade.report.learning_curve import curve_blocks
from acnegrade.report.publishing import export_csv, publish
from acnegrade.report.results import CohortResults, read_results
from acnegrade.report.sections.answer import answer_blocks
from acnegrade.report.sections.checklist import checklist_blocks
from acnegrade.report.sections.data import data_blocks
from acnegrade.report.sections.guards import guard_blocks, outcome_blocks
from acnegrade.report.sections.models import decision_blocks, detector_blocks
from acnegrade.report.sections.private import PRIVATE_FOLDER, PRIVATE_PAGE, private_sections
from acnegrade.report.sections.provenance import methods_blocks, provenance_blocks, run_time_blocks
from acnegrade.report.sections.raters import rater_blocks
from acnegrade.report.sections.referral import referral_blocks
from acnegrade.report.sections.scores import ablation_blocks, lesion_type_blocks, score_blocks
from acnegrade.report.sections.subgroups import mask_blocks, subgroup_blocks
from acnegrade.report.sections.transfer import transfer_blocks
from acnegrade.store.output_folder import OutputFolder
from acnegrade.workflow.config import Config
from acnegrade.workflow.paths import RESULTS
from acnegrade.workflow.study import Study


def write_report(config: Config, out: Path, headline: Path) -> None:
    study = Study(config)
    cohorts = {name: read_results(study, name) for name in study.sources}
    tables = []
    for home in (cohorts[name] for name in study.graded):
        tables.append(headline_table(home.name, home.statistics))
        tables += (headline_table(f"{home.name} to {t.name}", t.statistics) for t in home.transfers)
    with OutputFolder(out.parent) as output, output.replace("report") as staging:
        write_page(
            config.study, cohorts, staging / out.name, staging / RESULTS["report_files"].path
        )
        write_private(config.study, cohorts, staging)
        (staging / headline.name).write_text("\n".join(tables), encoding="utf-8")


def write_page(title: str, cohorts: Mapping[str, CohortResults], out: Path, files: Path) -> None:
    """Write the page, and its tables and figures into the folder `files`."""
    drawn = [name for name, cohort in cohorts.items() if cohort.synthetic]
    publish(title, partial(_outline, cohorts), drawn, out, files)


def write_private(title: str, cohorts: Mapping[str, CohortResults], beside: Path) -> None:
    """Write what the report leaves out, as a page and as CSV files, each marked by its name."""
    (folder := beside / PRIVATE_FOLDER).mkdir()
    sections = list(private_sections(cohorts))
    for section in sections:
        for table in (block for block in section.blocks if isinstance(block, Table)):
            export_csv(table, folder / f"private_{table.name}.csv", section.synthetic)
    page = render("private.html", study=title, sections=sections)
    (beside / PRIVATE_PAGE).write_text(page, encoding="utf-8")


def _outline(cohorts: Mapping[str, CohortResults], folder: Path) -> list[Section]:
    """List the sections that have something to say. The methods and the model card are also
    written into `folder`."""
    graded = [cohort for cohort in cohorts.values() if cohort.models]
    study, several = graded[0].study, len(graded) > 1
    sections = [
        _section(f"The answer on {home.name}", answer_blocks(home), home) for home in graded
    ]
    for home in graded:
        sections += _cohort_sections(home, several)
    for name, other in cohorts.items():
        if not other.models:
            sections.append(_section(f"The data of {name}", data_blocks(other), other))
    if study:
        sections.append(_section("Run times", run_time_blocks(study)))
    for home in graded:
        title = "Methods and model card" + f" for {home.name}" * several
        sections.append(_section(title, methods_blocks(home, folder), home))
    sections.append(_section("Provenance", provenance_blocks(graded[0])))
    sections = [section for section in sections if section.blocks]
    items = checklist_blocks(sections, [cohort.name for cohort in graded], trained=bool(study))
    return [*sections, Section("Checklists", list(items))]


def _cohort_sections(home: CohortResults, several: bool) -> Iterator[Section]:
    """Yield the sections on one cohort's models. Among `several`, each title names its cohort."""
    statistics, on = home.statistics, f" on {home.name}" * several
    yield _section(f"The data of {home.name}", data_blocks(home), home)
    yield _section(f"Results{on}", score_blocks(home), home)
    if home.outcomes:
        yield _section("Refusals, deferrals and training photos", outcome_blocks(home), home)
    if statistics["test"]:
        yield _section(
            f"Referral{on}", referral_blocks(statistics, home.guards, home.plotted), home
        )
        yield _section(f"Lesion types{on}", lesion_type_blocks(statistics), home)
        if home.curve:
            yield _section("How many labels are enough", curve_blocks(home.curve), home)
        yield _section(f"Ablations{on}", ablation_blocks(home), home)
    yield _section(f"How the models decide{on}", decision_blocks(home), home)
    yield _section(f"Detectors{on}", detector_blocks(home), home)
    for target in home.transfers:
        name, theirs, both = target.name, target.statistics, (home, target)
        title = f"Transfer{on and f' from {home.name}'} to {name}"
        yield _section(title, transfer_blocks(*both), *both)
        yield _section(f"Lesion types on {name}", lesion_type_blocks(theirs), *both)
        yield _section(f"Raters of {name}", rater_blocks(theirs), *both)
        yield _section(f"Subgroups of {name}", subgroup_blocks(theirs, home.leader), *both)
    if statistics["test"]:
        yield _section(f"Raters of {home.name}", rater_blocks(statistics), home)
        by_subgroup = [*subgroup_blocks(statistics, home.leader), *mask_blocks(home)]
        yield _section(f"Subgroups of {home.name}", by_subgroup, home)
        yield _section(f"When not to answer{on}", guard_blocks(home), home)


def _section(title: str, blocks: Iterable[Block], *about: CohortResults) -> Section:
    prefix = "_to_".join(cohort.name for cohort in about)
    named = [kept for block in blocks if (kept := _named(block, prefix))]
    return Section(title, named, any(cohort.marked for cohort in about))


def _named(block: Block, prefix: str) -> Block | None:
    """Prefix the name of a block's files, and make a plot a row of plots. Drop an empty block."""
    if isinstance(block, Table):
        return replace(block, name=f"{prefix}_{block.name}".lstrip("_")) if block.rows else None
    if isinstance(block, Plot | list):
        plots = block if isinstance(block, list) else [block]
        return [replace(plot, name=f"{prefix}_{plot.name}") for plot in plots]
    return None if isinstance(block, Cautions) and not block.lines else block
