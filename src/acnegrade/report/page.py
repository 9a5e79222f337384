"""The report's sections in their order, and the stage that writes a study's report."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
from acnegrade.report.sections.provenance import methods_blocks, provenance_blocks
from acnegrade.report.sections.raters import rater_blocks
from acnegrade.report.sections.referral import referral_blocks
from acnegrade.report.sections.responsiveness import responsiveness_blocks
from acnegrade.report.sections.scores import ablation_blocks, lesion_type_blocks, score_blocks
from acnegrade.report.sections.subgroups import mask_blocks, subgroup_blocks
from acnegrade.report.sections.transfer import transfer_blocks
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.records import Record
from acnegrade.workflow.config import Config
from acnegrade.workflow.paths import RESULTS
from acnegrade.workflow.study import Study

DATA = "Who is in the study, who was left out, and duplicates."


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
    page = render("private.html", study=title, sections=sections, numbers={})
    (beside / PRIVATE_PAGE).write_text(page, encoding="utf-8")


def _outline(cohorts: Mapping[str, CohortResults], folder: Path) -> list[Section]:
    """List the sections that have something to say, the results first. The methods and the model
    card are also written into `folder`."""
    graded = [cohort for cohort in cohorts.values() if cohort.models]
    sections = [
        replace(section, title=section.title + f" ({home.name})" * (len(graded) > 1))
        for home in graded
        for section in _cohort_sections(home, folder)
    ]
    for other in (cohort for cohort in cohorts.values() if not cohort.models):
        title = f"Patients and photos of {other.name}"
        sections.append(_section([other], title, DATA, data_blocks(other)))
    made = provenance_blocks(graded[0])
    sections.append(_section([], "Software and settings", "What it takes to repeat this.", made))
    sections = sorted((s for s in sections if s.blocks), key=lambda section: bool(section.summary))
    items = checklist_blocks(sections, [home.name for home in graded], bool(graded[0].study))
    return [*sections, _section([], "Checklists", "TRIPOD+AI and CLAIM, for a paper.", items)]


def _cohort_sections(home: CohortResults, folder: Path) -> Iterator[Section]:
    """Yield the sections on one cohort's models, each with its title, summary and blocks."""
    statistics, leader, section = home.statistics, home.leader, partial(_section, [home])
    yield section("Result", "", answer_blocks(home))
    yield section("Patients and photos", DATA, data_blocks(home))
    yield section("Scores in detail", "Grades, counts and confidence.", score_blocks(home))
    if home.outcomes:
        yield section("Refused and deferred photos", "How many, and why.", outcome_blocks(home))
    if statistics["test"]:
        referral = referral_blocks(statistics, home.guards, home.plotted)
        yield section("Referral", "Whether those who need a clinician are sent to one.", referral)
        yield section(
            "When the model is unsure",
            "How often it doubts, and whether rightly.",
            guard_blocks(home),
        )
        summary = "Whether the model follows added lesions, and not the light. A synthetic test."
        yield replace(
            section("Responsiveness", summary, responsiveness_blocks(home)), synthetic=True
        )
        yield from _breakdowns(section, "", statistics, leader)
        if home.curve:
            curve = curve_blocks(home.curve)
            yield section("How many labels are enough", "Accuracy with fewer of them.", curve)
        yield section("Ablations", "The model without some of its parts.", ablation_blocks(home))
    for target in home.transfers:
        there, results = partial(_section, [home, target]), transfer_blocks(home, target)
        yield there(f"Another cohort: {target.name}", "The same models, unchanged.", results)
        yield from _breakdowns(there, f" in {target.name}", target.statistics, leader)
    yield section("Finding lesions", "Marks against the rater's boxes.", detector_blocks(home))
    inner = [*decision_blocks(home), *mask_blocks(home)]
    yield section("How the model decides", "From the photo to a grade.", inner)
    yield section("Methods and model card", "In words for a paper.", methods_blocks(home, folder))


def _breakdowns(
    section: Callable[..., Section], place: str, statistics: Record, leader: str
) -> Iterator[Section]:
    groups, raters = subgroup_blocks(statistics, leader), rater_blocks(statistics)
    yield section(f"Lesion types{place}", "The count of each.", lesion_type_blocks(statistics))
    yield section(f"Subgroups{place}", "Accuracy by skin tone, sex and the like.", groups)
    yield section(f"Agreement between raters{place}", "And the model beside them.", raters)


def _section(
    about: Sequence[CohortResults], title: str, summary: str, blocks: Iterable[Block]
) -> Section:
    prefix = "_to_".join(cohort.name for cohort in about)
    named = [kept for block in blocks if (kept := _named(block, prefix))]
    return Section(title, named, any(cohort.marked for cohort in about), summary)


def _named(block: Block, prefix: str) -> Block | None:
    """Prefix the name of a block's files, and make a plot a row of plots. Drop an empty block."""
    if isinstance(block, Table):
        return replace(block, name=f"{prefix}_{block.name}".lstrip("_")) if block.rows else None
    if isinstance(block, Plot | list):
        plots = block if isinstance(block, list) else [block]
        return [replace(plot, name=f"{prefix}_{plot.name}") for plot in plots]
    return None if isinstance(block, Cautions) and not block.lines else block
