"""HTML pages, in which users' text stays text."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from acnegrade.errors import NOTICE

TEMPLATES = Environment(
    loader=FileSystemLoader([Path(__file__).parent, Path(__file__).with_name("templates")]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: object) -> str:
    """Render one of this folder's pages. It may extend page.html, which holds the style."""
    return TEMPLATES.get_template(template).render(notice=NOTICE, **values)
