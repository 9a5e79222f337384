"""The methods and the model card, from what really ran. They name no photo, subject or folder."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path, PureWindowsPath

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from acnegrade import __version__
from acnegrade.config.fields import Settings
from acnegrade.config.weights import local_encoder
from acnegrade.errors import NOTICE
from acnegrade.methods.global_head.spec import Global
from acnegrade.methods.loop_settings import LoopSettings
from acnegrade.pages.numbers import heading, with_span
from acnegrade.report.alarms import NO_TEST, baseline_score, untaught_grades, with_leaked
from acnegrade.report.limits import (
    lesion_finding,
    model_limits,
    severe_grades,
    unknown_skin_tone,
    worst_first,
)
from acnegrade.report.origin import origin
from acnegrade.report.written_card import SKIN_TONE
from acnegrade.store.records import Record
from acnegrade.workflow.described import Described

Item = tuple[str, str, str]  # TRIPOD+AI's number, the topic, and the text


def _encoder(described: Described, name: str) -> str:
    used = described.encoders[name]
    source = used.weights.partition("@")[0]
    if local_encoder(used.weights):
        source = f"local {used.architecture or ''} weights"
    precision = used.precision.replace("auto", "in the machine's fastest precision")
    return f"{source} (frozen, {used.size} pixels, {precision})"


def _training(settings: LoopSettings) -> str:
    return (
        f"AdamW, learning rate {settings.learning_rate}, batch {settings.batch}, the best of "
        f"{settings.epochs} epochs by validation loss"
    )


def _text_in(folder: Path, settings: Settings, described: Described) -> str:
    """What the methods.jinja of a method's or a detector's own folder says."""
    template = TEMPLATES.from_string((folder / "methods.jinja").read_text(encoding="utf-8"))
    words = {
        "encoder": partial(_encoder, described),
        "training": _training,
        "encoders": described.encoders,
    }
    return template.render(settings=settings, scale=described.scale, types=described.types, **words)


TEMPLATES = Environment(loader=FileSystemLoader(Path(__file__).parent), undefined=StrictUndefined)
TEMPLATES.filters.update(file_name=lambda path: PureWindowsPath(path).name)
TEMPLATES.globals.update(encoder=_encoder, text_in=_text_in, head_folder=Global.folder())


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

    name, grades = described.name, described.scale.grades
    untaught, unknown_tone = list(untaught_grades(statistics)), unknown_skin_tone(statistics)
    limits = worst_first(model_limits(statistics, name))
    facts = {"it": described, "statistics": statistics, "audit": audit, "intake": intake} | {
        "origin": origin(described.method.cohort, described.layout, described.source, intake),
        "untaught": untaught,
        "unknown_tone": unknown_tone,
        "limits": [text for text in limits if text not in (*untaught, unknown_tone)],
        "severe": severe_grades(grades),
    }
    if statistics["test"]:
        is_map = described.detector and described.detector.maps
        density_map = described.method.inputs().detector if is_map else None
        facts |= {
            "baseline": baseline_score(statistics["test"], grades),
            "with_leaked": with_leaked(statistics, name),
            "lesion_finding": lesion_finding(statistics, name, density_map),
        }
    words = {"notice": NOTICE, "no_test": NO_TEST, "tone_topic": SKIN_TONE, "version": __version__}
    TEMPLATES.get_template("card.jinja").render(
        item=item, heading=heading, with_span=with_span, **facts, **words
    )
    return items


def escaped(text: str) -> str:
    """So that Markdown shows it as it is."""
    return re.sub(r"([\\`*_\[\]<>|#&~$])", r"\\\1", text)


def card_markdown(name: str, items: list[Item]) -> str:
    parts = [
        f"## {topic} (TRIPOD+AI {number})\n\n{escaped(text)}\n" for number, topic, text in items
    ]
    return "\n".join([f"# Model card: {escaped(name)}\n", *parts])
