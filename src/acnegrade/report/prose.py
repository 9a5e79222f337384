"""The methods and the model card, from what really ran. They name no photo, subject or folder."""

import re
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from acnegrade import __version__
from acnegrade.config.jobs import Described
from acnegrade.config.schema import Encoder
from acnegrade.config.weights import local_encoder
from acnegrade.errors import NOTICE
from acnegrade.evaluation.subgroups import TONE
from acnegrade.report.numbers import heading, with_span
from acnegrade.store.records import Record

Item = tuple[str, str, str]  # TRIPOD+AI's number, the topic, and the text


def _source(encoder: Encoder) -> str:
    if local_encoder(encoder.weights):
        return f"local {encoder.architecture or ''} weights"
    return encoder.weights.partition("@")[0]


TEMPLATES = Environment(loader=FileSystemLoader(Path(__file__).parent), undefined=StrictUndefined)
TEMPLATES.filters.update(source=_source, file_name=lambda path: PureWindowsPath(path).name)


def paragraph(macro: str, *arguments: object) -> str:
    """One of those in methods.jinja."""
    return " ".join(
        getattr(TEMPLATES.get_template("methods.jinja").module, macro)(*arguments).split()
    )


def model_card(
    described: Described, statistics: Record, audit: Record, intake: Record
) -> list[Item]:
    items = []

    def item(number: str, topic: str, caller: Callable[[], str]) -> str:
        items.append((number, topic, " ".join(caller().split())))
        return ""

    facts = {"it": described, "statistics": statistics, "audit": audit, "intake": intake}
    words = {"notice": NOTICE, "tone": TONE, "version": __version__}
    TEMPLATES.get_template("card.jinja").render(
        item=item, heading=heading, with_span=with_span, **facts, **words
    )
    return items


def card_markdown(name: str, items: list[Item]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|#&~$])", r"\\\1", text)

    parts = [
        f"## {topic} (TRIPOD+AI {number})\n\n{escaped(text)}\n" for number, topic, text in items
    ]
    return "\n".join([f"# Model card: {escaped(name)}\n", *parts])
