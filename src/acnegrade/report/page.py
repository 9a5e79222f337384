"""The report stage."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from acnegrade import __version__
from acnegrade.audit.findings import GROUPS, findings
from acnegrade.config.schema import Config
from acnegrade.errors import some
from acnegrade.report import numbers
from acnegrade.report.cautions import cautions
from acnegrade.report.figures import accuracy_plot
from acnegrade.report.headline import headline
from acnegrade.report.results import gather, weights_used
from acnegrade.store.atomic import published
from acnegrade.workflow.study import Study


def write_report(config: Config, page_out: Path, headline_out: Path) -> None:
    study = Study(config)
    cohorts = [gather(study, name) for name in study.sources]
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        numbers=numbers,
        cautions=cautions,
        accuracy_plot=accuracy_plot,
        some=some,
        findings=findings,
        kinds=GROUPS,
    )
    page = templates.get_template("report.html").render(
        study=config.study,
        cohorts=cohorts,
        weights=weights_used(study),
        version=__version__,
        config=config.model_dump_json(indent=2),
    )
    graded = [cohort for cohort in cohorts if cohort.statistics]
    for path, text in [(page_out, page), (headline_out, "\n".join(map(headline, graded)))]:
        with published(path) as draft:
            draft.write_text(text, encoding="utf-8")
