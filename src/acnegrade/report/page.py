"""The report's sections in their order, and the stage that writes a study's report."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path

from acnegrade.blocks import Block, Cautions, Plot, Section, Table, model_label
from acnegrade.report.card import card_markdown, model_card, paragraph
from acnegrade.report.findings import NO_TEST
from acnegrade.report.headline import headline_table
from acnegrade.report.html import render
from acnegrade.report.learning_curve import learning_curve
from acnegrade.report.publishing import export_csv, publish
from acnegrade.report.results import BundleResults, CohortResults, StudyResults
from acnegrade.report.sections import bundles
from acnegrade.report.sections.answer import answer
from acnegrade.report.sections.data import data
from acnegrade.report.sections.guards import guards
from acnegrade.report.sections.models import decisions, detectors
from acnegrade.report.sections.private import FOLDER, PAGE, private_sections
from acnegrade.report.sections.provenance import checklist, provenance, run_times
from acnegrade.report.sections.raters import raters
from acnegrade.report.sections.referral import referral
from acnegrade.report.sections.scores import ablations, lesion_types, scores
from acnegrade.report.sections.subgroups import masks, subgroups
from acnegrade.report.sections.transfer import transfer
from acnegrade.store.output_folder import OutputFolder
from acnegrade.workflow.config import ReportJob
from acnegrade.workflow.described import Described
from acnegrade.workflow.paths import RESULTS
from acnegrade.workflow.study import Study

# MERGED report.outline: The report's sections, in their order. One that has nothing to say is left out of the page.


def outline(cohorts: Mapping[str, CohortResults], folder: Path) -> list[Section]:
    """The methods and the model card are also written into `folder`."""
    sections = [section for section in _sections(cohorts, folder) if section.blocks]
    graded = {name: cohort for name, cohort in cohorts.items() if cohort.models}
    trained = all(isinstance(cohort, StudyResults) for cohort in graded.values())
    return [*sections, Section("Checklists", list(checklist(sections, list(graded), trained)))]


def _sections(cohorts: Mapping[str, CohortResults], folder: Path) -> Iterator[Section]:
    graded = [cohort for cohort in cohorts.values() if cohort.models]

    def section(title: str, blocks: Iterable[Block], *about: CohortResults) -> Section:
        prefix = "_to_".join(cohort.name for cohort in about)
        named = [kept for block in blocks if (kept := _named(block, prefix))]
        return Section(title, named, any(cohort.marked for cohort in about))

    for home in graded:
        yield section(f"The answer on {home.name}", answer(home), home)
    for home in graded:
        on = f" on {home.name}" * (len(graded) > 1)
        yield section(f"The data of {home.name}", data(home), home)
        yield section(f"Results{on}", scores(home), home)
        is_tested = bool(home.statistics["test"])
        if isinstance(home, BundleResults):
            yield section("Refusals, deferrals and training photos", bundles.refusals(home), home)
        if is_tested:
            referred = referral(home.statistics, home.guards("guard_scores"), home.plotted)
            yield section(f"Referral{on}", referred, home)
            yield section(f"Lesion types{on}", lesion_types(home.statistics), home)
            if isinstance(home, StudyResults) and home.has_curve:
                yield section("How many labels are enough", learning_curve(home), home)
            yield section(f"Ablations{on}", ablations(home), home)
        yield section(f"How the models decide{on}", decisions(home), home)
        if isinstance(home, StudyResults):
            yield section(f"Detectors{on}", detectors(home), home)
        for name, theirs in home.transfers.items():
            both, title = (home, cohorts[name]), f"Transfer{on and f' from {home.name}'} to {name}"
            yield section(title, transfer(*both), *both)
            yield section(f"Lesion types on {name}", lesion_types(theirs), *both)
            yield section(f"Raters of {name}", raters(theirs), *both)
            yield section(f"Subgroups of {name}", subgroups(theirs, home.leader), *both)
        if is_tested:
            yield section(f"Raters of {home.name}", raters(home.statistics), home)
            by_subgroup = [*subgroups(home.statistics, home.leader), *masks(home)]
            yield section(f"Subgroups of {home.name}", by_subgroup, home)
            yield section(f"When not to answer{on}", guards(home), home)
    for name, other in cohorts.items():
        if not other.models:
            yield section(f"The data of {name}", data(other), other)
    first = graded[0]
    if isinstance(first, StudyResults):
        yield section("Run times", run_times(first.study))
    for home in graded:
        of = f" for {home.name}" if len(graded) > 1 else ""
        if isinstance(home, StudyResults):
            yield section(f"Methods and model card{of}", _methods(home, folder), home)
    if isinstance(first, StudyResults):
        yield section("Provenance", provenance(first.study))
    if isinstance(first, BundleResults):
        yield section("Methods and model card", bundles.methods(first, folder), first)
        yield section("Provenance", bundles.origins(first))


def _methods(home: StudyResults, folder: Path) -> Iterator[Block]:
    described, statistics = (
        partial(Described.from_config, config=home.study.config),
        home.statistics,
    )
    paragraphs = [paragraph("data", statistics, home.audit, home.intake)]
    paragraphs += [
        f"{model_label(name, statistics)}. {paragraph('model', described(name))}"
        for name in home.models
    ]
    paragraphs.append(paragraph("evaluation", statistics) if statistics["test"] else NO_TEST)
    card = model_card(described(home.leader), statistics, home.audit, home.intake)
    (folder / f"{home.name}_methods.txt").write_text("\n\n".join(paragraphs) + "\n", "utf-8")
    (folder / f"{home.name}_model_card.md").write_text(card_markdown(home.leader, card), "utf-8")
    yield from paragraphs
    caption = f"The model card of {model_label(home.leader, statistics)}."
    yield Table("model_card", caption, ["TRIPOD+AI item", "Topic", "Statement"], card)


def _named(block: Block, prefix: str) -> Block | None:
    """With its files' name under the prefix, and a plot as a row of plots. None if it is empty."""
    if isinstance(block, Table):
        return replace(block, name=f"{prefix}_{block.name}".lstrip("_")) if block.rows else None
    if isinstance(block, Plot | list):
        plots = block if isinstance(block, list) else [block]
        return [replace(plot, name=f"{prefix}_{plot.name}") for plot in plots]
    return None if isinstance(block, Cautions) and not block.lines else block


# MERGED report.page: The report as one page and as files, and the stage that writes a study's.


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
