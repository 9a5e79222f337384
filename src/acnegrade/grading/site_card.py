"""What a model card says once its bundle has been fitted to a site."""

from collections.abc import Sequence

from acnegrade.pages.numbers import heading, with_span
from acnegrade.report.alarms import baseline_score, shortfall
from acnegrade.report.limits import POOR_RECALL
from acnegrade.report.prose import escaped
from acnegrade.report.written_card import AT_THE_SITE, Part, WrittenCard
from acnegrade.scale import Scale
from acnegrade.store.records import Record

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
    if doubt := shortfall(result, scale.grades, "after"):
        figures += f" It {escaped(doubt)}"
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
