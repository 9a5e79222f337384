"""The card that each new bundle gets, and the stages that write a study's bundles with theirs.

`inference` fills a bundle's folder and returns its facts. The card is no part of the manifest, so
it is added here, before the folder is moved into place.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

from acnegrade.blocks import format_estimate, format_number, heading
from acnegrade.inference.bundle import CARD_FILE, EDITABLE, Bundle
from acnegrade.inference.calibration import SiteCalibration
from acnegrade.inference.description import BundleJob
from acnegrade.inference.packing import copy_bundle, pack_bundle
from acnegrade.report.card import AT_THE_SITE, PRECISION, CardPart, ModelCard, escaped
from acnegrade.report.findings import POOR_RECALL, baseline_findings, baseline_score
from acnegrade.report.methods_text import model_card
from acnegrade.runtime import Runtime
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.records import Record, read_record

ABOUT_THE_GRADES = ("8a", "12e", "21", "23a")  # in TRIPOD+AI: the outcome, and the figures about it
SITE_METRICS = ("accuracy", "balanced_accuracy", "kappa", "grade_mae")
LINEAGE = "Lineage"
# Each one's name, and what the card says if it is kept.
CANDIDATES = {
    "unchanged": (
        "As it was",
        "Refitting showed no gain, so it keeps its earlier thresholds between the grades.",
    ),
    "thresholds": (
        "New thresholds",
        "Its last step, from the model's severity to the grade, was refitted to them.",
    ),
    "heads": (
        "Trained heads",
        "The heads of one fold went on training on them, and it has only that fold. Its counts "
        "changed too, so never compare them with the earlier bundle's.",
    ),
}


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
    step = f"was adapted to a camera with {photos} photos"
    _update_card(original, folder, [CardPart(AT_THE_SITE, "23a", text), _lineage(original, step)])


def write_site_card(original: Bundle, folder: Path, site: SiteCalibration) -> None:
    scores, grades = site.scores, site.scale.grades
    kept, held_out_by = scores["kept"], scores["held_out_by"]
    step = (
        f"was {'fine-tuned' if kept == 'heads' else 'recalibrated'} on {scores['rows']} photos of "
        f"{scores['subjects']} {held_out_by}s"
    )
    outcome = (
        f"The grade that a site's raters give: {escaped(', '.join(grades))}. The bundle {step} "
        f"there. {CANDIDATES[kept][1]} The parts on data and on the model below describe its first "
        "training."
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
    others = "They are of under four people, so it may do worse on others. " * (
        held_out_by == "visit"
    )
    confusion = [[name, *row] for name, row in zip(grades, scores["confusion"], strict=True)]
    performance = (
        f"Cross-validated by {held_out_by} on those photos, with 95% intervals. {others}"
        f"{escaped(' '.join(figures))} The same photos guided the choice among these candidates, "
        "so confirm this on other patients, with `acnegrade evaluate`.\n\n"
        f"{_table(candidate_rows(scores))}\n\n"
        + _table([["The site's grade, against the bundle's in columns", *grades], *confusion])
    )
    parts = [CardPart("Outcome", "8a", outcome), CardPart(AT_THE_SITE, "21, 23a", performance)]
    regrades = kept != "unchanged" or grades != original.scale.grades
    parts.append(_lineage(original, f"{step}. {_changes(scores)}"))
    _update_card(original, folder, parts, ABOUT_THE_GRADES if regrades else ())


def candidate_rows(scores: Record) -> list[list[str]]:
    """Tabulate the cross-validated scores of all that was tried at a site, under a header."""
    candidates = scores["candidates"]
    metrics = [
        m for m in candidates[scores["kept"]] if any(c[m] is not None for c in candidates.values())
    ]
    return [
        ["Candidate", *map(heading, metrics)],
        *(
            [CANDIDATES[name][0] + " (kept)" * (name == scores["kept"])]
            + [format_number(values[metric], metric) for metric in metrics]
            for name, values in candidates.items()
        ),
    ]


def _changes(scores: Record) -> str:
    """Give the scores at the site from before and after a step."""
    both = [
        scores["candidates"][n] for n in ("unchanged", scores["kept"]) if n in scores["candidates"]
    ]
    return "; ".join(
        f"{heading(metric)}: {' to '.join(format_number(c[metric], metric) for c in both)}"
        for metric, value in both[-1].items()
        if value is not None
    )


def _lineage(original: Bundle, step: str) -> CardPart:
    """Add a line to those of the earlier steps. A bundle goes by the start of its checksum."""
    parts = ModelCard.from_markdown(original.read_card()).parts
    earlier = [part.markdown for part in parts if part.topic == LINEAGE]
    line = f"- The bundle `{original.provenance()[:12]}` {step}."
    return CardPart(LINEAGE, "", "\n".join([*earlier, line]))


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


def _table(rows: Sequence[Sequence[object]]) -> str:
    header, *body = ([escaped(str(cell)) for cell in row] for row in rows)
    rule = ["---", *["---:"] * len(header[1:])]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])
