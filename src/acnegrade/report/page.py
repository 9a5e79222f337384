"""The report's sections in their order, and the stage that writes a study's report."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path

from acnegrade.blocks import Block, Cautions, Plot, Section, Table, model_label
from acnegrade.report.findings import NO_TEST
from acnegrade.report.headline import headline_table
from acnegrade.report.html import render
from acnegrade.report.learning_curve import learning_curve
from acnegrade.report.methods_text import model_card, paragraph
from acnegrade.report.publishing import export_csv, publish
from acnegrade.report.results import CohortResults, read_results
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
from acnegrade.workflow.config import Config
from acnegrade.workflow.paths import RESULTS
from acnegrade.workflow.study import Study

# MERGED report.outline: The report's sections, in their order. One that has nothing to say is left out of the page.


def outline(cohorts: Mapping[str, CohortResults], folder: Path) -> list[Section]:
    """List the sections that have something to say. The methods and the model card are also
    written into `folder`."""
    graded = [cohort for cohort in cohorts.values() if cohort.models]
    study, several = graded[0].study, len(graded) > 1
    sections = [_section(f"The answer on {home.name}", answer(home), home) for home in graded]
    for home in graded:
        sections += _cohort_sections(home, cohorts, several)
    sections += (
        _section(f"The data of {c.name}", data(c), c) for c in cohorts.values() if not c.models
    )
    if study:
        sections.append(_section("Run times", run_times(study)))
    for home in graded:
        blocks = _methods(home, study, folder) if study else bundles.methods(home, folder)
        title = "Methods and model card" + f" for {home.name}" * several
        sections.append(_section(title, blocks, home))
    sections.append(
        _section("Provenance", provenance(study) if study else bundles.origins(graded[0]))
    )
    sections = [section for section in sections if section.blocks]
    items = checklist(sections, [cohort.name for cohort in graded], trained=bool(study))
    return [*sections, Section("Checklists", list(items))]


def _cohort_sections(
    home: CohortResults, cohorts: Mapping[str, CohortResults], several: bool
) -> Iterator[Section]:
    """Yield the sections on one cohort's models. Among `several`, each title names its cohort."""
    statistics, on = home.statistics, f" on {home.name}" * several
    yield _section(f"The data of {home.name}", data(home), home)
    yield _section(f"Results{on}", scores(home), home)
    if home.outcomes:
        yield _section("Refusals, deferrals and training photos", bundles.refusals(home), home)
    if statistics["test"]:
        yield _section(f"Referral{on}", referral(statistics, home.guards, home.plotted), home)
        yield _section(f"Lesion types{on}", lesion_types(statistics), home)
        if home.curve:
            yield _section("How many labels are enough", learning_curve(home.curve), home)
        yield _section(f"Ablations{on}", ablations(home), home)
    yield _section(f"How the models decide{on}", decisions(home), home)
    yield _section(f"Detectors{on}", detectors(home), home)
    for name, theirs in home.transfers.items():
        both, title = (home, cohorts[name]), f"Transfer{on and f' from {home.name}'} to {name}"
        yield _section(title, transfer(*both), *both)
        yield _section(f"Lesion types on {name}", lesion_types(theirs), *both)
        yield _section(f"Raters of {name}", raters(theirs), *both)
        yield _section(f"Subgroups of {name}", subgroups(theirs, home.leader), *both)
    if statistics["test"]:
        yield _section(f"Raters of {home.name}", raters(statistics), home)
        by_subgroup = [*subgroups(statistics, home.leader), *masks(home)]
        yield _section(f"Subgroups of {home.name}", by_subgroup, home)
        yield _section(f"When not to answer{on}", guards(home), home)


def _section(title: str, blocks: Iterable[Block], *about: CohortResults) -> Section:
    prefix = "_to_".join(cohort.name for cohort in about)
    named = [kept for block in blocks if (kept := _named(block, prefix))]
    return Section(title, named, any(cohort.marked for cohort in about))


def _methods(home: CohortResults, study: Study, folder: Path) -> Iterator[Block]:
    describe, statistics = study.config.describe, home.statistics
    paragraphs = [paragraph("data", statistics, home.audit, home.intake)]
    paragraphs += [
        f"{model_label(name, statistics)}. {paragraph('model', describe(name))}"
        for name in home.models
    ]
    paragraphs.append(paragraph("evaluation", statistics) if statistics["test"] else NO_TEST)
    card = model_card(describe(home.leader), statistics, home.audit, home.intake)
    (folder / f"{home.name}_methods.txt").write_text("\n\n".join(paragraphs) + "\n", "utf-8")
    (folder / f"{home.name}_model_card.md").write_text(str(card), "utf-8")
    yield from paragraphs
    yield card.table(f"The model card of {model_label(home.leader, statistics)}.")


def _named(block: Block, prefix: str) -> Block | None:
    """With its files' name under the prefix, and a plot as a row of plots. None if it is empty."""
    if isinstance(block, Table):
        return replace(block, name=f"{prefix}_{block.name}".lstrip("_")) if block.rows else None
    if isinstance(block, Plot | list):
        plots = block if isinstance(block, list) else [block]
        return [replace(plot, name=f"{prefix}_{plot.name}") for plot in plots]
    return None if isinstance(block, Cautions) and not block.lines else block


# MERGED report.page: The report as one page and as files, and the stage that writes a study's.


def write_report(config: Config, out: Path, headline: Path) -> None:
    study = Study(config)
    cohorts = {name: read_results(study, name) for name in study.sources}
    scored = {}
    for name in study.graded:
        scored[name] = cohorts[name].statistics
        scored |= {
            f"{name} to {target}": transfer for target, transfer in cohorts[name].transfers.items()
        }
    text, files = "\n".join(starmap(headline_table, scored.items())), RESULTS["report_files"].path
    with OutputFolder(out.parent) as output, output.replace("report") as staging:
        write_page(config.study, cohorts, staging / out.name, staging / files)
        write_private(config.study, cohorts, staging)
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
    page = render("private.html", study=title, sections=sections)
    (beside / PAGE).write_text(page, encoding="utf-8")
