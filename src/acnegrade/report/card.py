"""The methods text and the model card, from what really ran. They name no photo or subject."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PureWindowsPath

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from acnegrade import __version__
from acnegrade.blocks import heading, with_span, worst_first
from acnegrade.errors import NOTICE
from acnegrade.methods.global_head.spec import Global
from acnegrade.methods.inputs import LoopSettings
from acnegrade.report.findings import (
    NO_TEST,
    POOR_RECALL,
    baseline_findings,
    baseline_score,
    describe_counting,
    describe_leaks,
    model_findings,
    severe_grades,
    unknown_skin_tone,
    untaught_findings,
)
from acnegrade.report.results import origin
from acnegrade.report.written_card import AT_THE_SITE, SKIN_TONE, Part, WrittenCard
from acnegrade.scale import Scale
from acnegrade.settings import Settings, local_encoder
from acnegrade.store.records import Record
from acnegrade.workflow.described import Described

# MERGED report.prose: The methods and the model card, from what really ran. They name no photo, subject or folder.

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
    untaught, unknown_tone = (
        worst_first(untaught_findings(statistics)),
        unknown_skin_tone(statistics),
    )
    limits = worst_first(model_findings(statistics, name))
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
            "with_leaked": describe_leaks(statistics, name),
            "lesion_finding": describe_counting(statistics, name, density_map),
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


# MERGED grading.site_card: What a model card says once its bundle has been fitted to a site.

OF_THE_OLD_GRADES = ("8a", "12e", "21", "23a")  # the outcome, and the figures about it
SHOWN = ("accuracy", "balanced_accuracy", "kappa", "grade_mae")


def adapted_card(card: str, photos: int) -> str:
    text = (
        "**Accuracy at this site is unmeasured** until the bundle is evaluated on graded photos "
        f"from there, with `acnegrade evaluate`. It was adapted with {photos} photos and no "
        "grades. Its shift monitor now takes their camera for ordinary, so it defers less often "
        "there. That does not make its grades any more accurate. Every figure below was measured "
        "before the adaptation."
    )
    return str(WrittenCard.from_markdown(card).led_by([Part(AT_THE_SITE, "23a", text)]))


def recalibrated_card(card: str, scale: Scale, result: Record, regrades: bool) -> str:
    """`regrades`: its grades are no longer those that the old card's figures are about."""
    grades, after = ", ".join(map(escaped, scale.grades)), result["models"]["after"]
    outcome = (
        f"The grade that a site's raters give: {grades}. The bundle was recalibrated on "
        f"{result['rows']} photos of {result['subjects']} subjects there. "
    ) + (
        "Its last step, from the model's severity to the grade, was refitted to them. "
        if result["refitted"]
        else "Refitting showed no gain, so it keeps its earlier thresholds between the grades. "
    )
    outcome += "The parts on data and on the model below describe its first training."
    figures = " ".join(f"{heading(m)}: {with_span(after.get(m), m)}." for m in SHOWN)
    figures += f" For comparison, {escaped(baseline_score(result, scale.grades))}."
    for finding in baseline_findings(result, scale.grades, "after", "It"):
        figures += f" {escaped(finding.text)}"
    for grade, (name, row) in enumerate(zip(scale.grades, result["confusion"], strict=True)):
        if (right := row[grade]) < POOR_RECALL * sum(row):
            figures += f" It is right on only {right} of the {sum(row)} {escaped(name)} photos."
    performance = (
        f"Cross-validated by subject on those photos, with 95% intervals. {figures} The same "
        "photos guided the recalibration, so confirm this on other patients, with "
        f"`acnegrade evaluate`.\n\n{_confusion(scale.grades, result['confusion'])}"
    )
    parts = [Part("Outcome", "8a", outcome), Part(AT_THE_SITE, "21, 23a", performance)]
    return str(WrittenCard.from_markdown(card).led_by(parts, OF_THE_OLD_GRADES if regrades else ()))


def _confusion(grades: Sequence[str], confusion: Sequence[Sequence[int]]) -> str:
    names = list(map(escaped, grades))
    rows = [
        ["The site's grade, against the bundle's in columns", *names],
        ["---", *["---:"] * len(names)],
        *([name, *map(str, row)] for name, row in zip(names, confusion, strict=True)),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
