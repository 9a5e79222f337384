"""The methods text and the model card, from what really ran. They name no photo or subject."""

from collections.abc import Callable
from functools import partial
from pathlib import Path, PureWindowsPath

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from acnegrade import __version__
from acnegrade.blocks import format_estimate, heading, worst_first
from acnegrade.errors import NOTICE
from acnegrade.inference.description import ModelDescription
from acnegrade.methods.global_head.spec import Global
from acnegrade.methods.inputs import LoopSettings
from acnegrade.report import findings
from acnegrade.report.card import CardPart, ModelCard, escaped
from acnegrade.report.results import describe_origin
from acnegrade.settings import Settings, local_encoder
from acnegrade.store.records import Record

TEMPLATES = Environment(loader=FileSystemLoader(Path(__file__).parent), undefined=StrictUndefined)


def paragraph(macro: str, *arguments: object) -> str:
    """Render one of the macros in methods.jinja."""
    macros = TEMPLATES.get_template("methods.jinja").module
    return " ".join(getattr(macros, macro)(*arguments).split())


def model_card(
    model: ModelDescription,
    statistics: Record,
    audit: Record,
    intake: Record,
    responsiveness: Record | None = None,
) -> ModelCard:
    """Make the card of a model that a study trained, from card.jinja. Its `responsiveness` is
    measured on its bundle, so the card inside that lacks it."""
    parts = []

    def part(numbers: str, topic: str, caller: Callable[[], str]) -> str:
        parts.append(CardPart(topic, numbers, escaped(" ".join(caller().split()))))
        return ""

    TEMPLATES.get_template("card.jinja").render(
        part=part,
        model=model,
        statistics=statistics,
        audit=audit,
        intake=intake,
        responsiveness=responsiveness,
        origin=describe_origin(model.method.cohort, model.layout, model.source, intake),
        findings=findings,
        worst_first=worst_first,
        heading=heading,
        format_estimate=format_estimate,
        notice=NOTICE,
        version=__version__,
    )
    return ModelCard(f"# Model card: {escaped(model.name)}", parts)


def _describe_encoder(model: ModelDescription, name: str) -> str:
    used = model.encoders[name]
    source = used.weights.partition("@")[0]
    if local_encoder(used.weights):
        source = f"local {used.architecture or ''} weights"
    precision = used.precision.replace("auto", "in the machine's fastest precision")
    return f"{source} (frozen, {used.size} pixels, {precision})"


def _describe_training(settings: LoopSettings) -> str:
    return (
        f"AdamW, learning rate {settings.learning_rate}, batch {settings.batch}, the best of "
        f"{settings.epochs} epochs by validation loss"
    )


def _text_in(folder: Path, settings: Settings, model: ModelDescription) -> str:
    """Render the methods.jinja in a method's or a detector's own folder."""
    template = TEMPLATES.from_string((folder / "methods.jinja").read_text(encoding="utf-8"))
    return template.render(
        settings=settings,
        scale=model.scale,
        types=model.types,
        encoders=model.encoders,
        encoder=partial(_describe_encoder, model),
        training=_describe_training,
    )


TEMPLATES.filters.update(file_name=lambda path: PureWindowsPath(path).name)
TEMPLATES.globals.update(encoder=_describe_encoder, text_in=_text_in, head_folder=Global.folder())
