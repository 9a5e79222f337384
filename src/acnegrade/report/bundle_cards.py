"""The card that each new bundle gets, and the stages that write a study's bundles with theirs.

`inference` fills a bundle's folder and returns its facts. The card is no part of the manifest, so
it is added here, before the folder is moved into place.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

from acnegrade.blocks import format_estimate, heading
from acnegrade.inference.bundle import CARD_FILE, EDITABLE, Bundle
from acnegrade.inference.calibration import SiteCalibration
from acnegrade.inference.description import BundleJob
from acnegrade.inference.packing import copy_bundle, pack_bundle
from acnegrade.report.card import AT_THE_SITE, PRECISION, CardPart, ModelCard, escaped
from acnegrade.report.findings import POOR_RECALL, baseline_findings, baseline_score
from acnegrade.report.methods_text import model_card
from acnegrade.runtime import Runtime
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.records import read_record

ABOUT_THE_GRADES = ("8a", "12e", "21", "23a")  # in TRIPOD+AI: the outcome, and the figures about it
SITE_METRICS = ("accuracy", "balanced_accuracy", "kappa", "grade_mae")


def write_bundle(
    job: BundleJob,
    runtime: Runtime,
    statistics: Path,
    audit: Path,
    intake: Path,
    out: Path,
    frames: Path | None = None,
) -> None:
    """Write a model's bundle, with a card from the study's results."""
    scores = read_record(statistics, "statistics")
    with OutputFolder(out) as output, output.replace("bundle", editable=EDITABLE) as folder:
        model = pack_bundle(job, list(scores["untaught"]), frames, folder, runtime)
        card = model_card(model, scores, read_record(audit, "audit"), read_record(intake, "intake"))
        (folder / CARD_FILE).write_text(str(card), encoding="utf-8")


def take_fold(fold: int, bundle: Path, out: Path) -> None:
    """Write one fold of a bundle as a bundle."""
    whole = Bundle.open(bundle)
    card = f"**Fold {fold} alone.** The card below is about all folds.\n\n{whole.read_card()}"
    with OutputFolder(out) as output, output.replace("bundle", editable=EDITABLE) as folder:
        copy_bundle(whole, folder, whole.folds(fold), whole.fingerprints)
        (folder / CARD_FILE).write_text(card, encoding="utf-8")


def write_adapted_card(original: Bundle, folder: Path, photos: int) -> None:
    text = (
        "**Accuracy at this site is unmeasured** until the bundle is evaluated on graded photos "
        f"from there, with `acnegrade evaluate`. It was adapted with {photos} photos and no "
        "grades. Its shift monitor now takes their camera for ordinary, so it defers less often "
        "there. That does not make its grades any more accurate. Every figure below was measured "
        "before the adaptation."
    )
    _update_card(original, folder, [CardPart(AT_THE_SITE, "23a", text)])


def write_recalibrated_card(original: Bundle, folder: Path, site: SiteCalibration) -> None:
    scores, grades = site.scores, site.scale.grades
    last_step = (
        "Its last step, from the model's severity to the grade, was refitted to them."
        if scores["refitted"]
        else "Refitting showed no gain, so it keeps its earlier thresholds between the grades."
    )
    outcome = (
        f"The grade that a site's raters give: {escaped(', '.join(grades))}. The bundle was "
        f"recalibrated on {scores['rows']} photos of {scores['subjects']} subjects there. "
        f"{last_step} The parts on data and on the model below describe its first training."
    )
    figures = [
        *(
            f"{heading(m)}: {format_estimate(scores['models']['after'].get(m), m)}."
            for m in SITE_METRICS
        ),
        f"For comparison, {baseline_score(scores, grades)}.",
        *(finding.text for finding in baseline_findings(scores, grades, "after", "It")),
        *(
            f"It is right on only {row[k]} of the {sum(row)} {grades[k]} photos."
            for k, row in enumerate(scores["confusion"])
            if row[k] < POOR_RECALL * sum(row)
        ),
    ]
    performance = (
        "Cross-validated by subject on those photos, with 95% intervals. "
        f"{escaped(' '.join(figures))} The same photos guided the recalibration, so confirm this "
        f"on other patients, with `acnegrade evaluate`.\n\n"
        + _confusion(grades, scores["confusion"])
    )
    parts = [CardPart("Outcome", "8a", outcome), CardPart(AT_THE_SITE, "21, 23a", performance)]
    regrades = scores["refitted"] or grades != original.scale.grades
    _update_card(original, folder, parts, ABOUT_THE_GRADES if regrades else ())


def write_exported_card(original: Bundle, export: Bundle) -> str:
    """Say in an export's card that its precision differs, if it does, and return those words."""
    before, after = (" and ".join(sorted(b.config.precisions)) for b in (original, export))
    if before == after:
        return ""
    text = (
        f"The encoders of this export run in {after}, but the model was trained and scored in "
        f"{before}. A few grades will differ, and it may defer more often. `acnegrade evaluate` "
        "measures that."
    )
    _update_card(original, export.folder, [CardPart(PRECISION, "", text)])
    return text


def _update_card(
    original: Bundle, folder: Path, parts: list[CardPart], dropping: Collection[str] = ()
) -> None:
    card = ModelCard.from_markdown(original.read_card()).updated(parts, dropping)
    (folder / CARD_FILE).write_text(str(card), encoding="utf-8")


def _confusion(grades: Sequence[str], confusion: Sequence[Sequence[int]]) -> str:
    names = list(map(escaped, grades))
    rows = [
        ["The site's grade, against the bundle's in columns", *names],
        ["---", *["---:"] * len(names)],
        *([name, *map(str, row)] for name, row in zip(names, confusion, strict=True)),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
