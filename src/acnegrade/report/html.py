"""HTML pages, in which users' text stays text."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from acnegrade.errors import NOTICE


def render(template: Path, **values: object) -> str:
    """A template may extend page.html, which holds the style."""
    templates = Environment(
        loader=FileSystemLoader([template.parent, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(template.name).render(notice=NOTICE, **values)
