"""How the results came about: methods, model card, run times, versions, weights and settings."""

import json
import os
import platform
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

import polars as pl

from acnegrade import __version__
from acnegrade.blocks import (
    Block,
    Table,
    Verbatim,
    cell,
    format_estimate,
    heading,
    model_label,
    worst_first,
)
from acnegrade.detectors.origin import Origin
from acnegrade.report.card import AT_THE_SITE, PRECISION, CardPart, ModelCard, escaped
from acnegrade.report.findings import NO_TEST, baseline_score, cohort_findings
from acnegrade.report.methods_text import model_card, paragraph
from acnegrade.report.results import CohortResults
from acnegrade.report.sections.guards import describe_outcomes
from acnegrade.report.tables import MAIN
from acnegrade.store.records import read_record
from acnegrade.workflow.study import Study

LIBRARIES = "torch timm ultralytics cv2 PIL numpy scipy sklearn zarr pyarrow polars"
MOST_LIMITS = 5  # in the card
LOCAL = "(a local file or folder)"


def methods_blocks(results: CohortResults, folder: Path) -> Iterator[Block]:
    """Yield the methods text and the leading model's card, and write both into `folder`."""
    statistics, study = results.statistics, results.study
    caption = f"The model card of {model_label(results.leader, statistics)}."
    if study:
        paragraphs = list(_study_methods(results, study))
        leader = study.config.describe(results.leader)
        responses = results.responsiveness.get(results.leader)
        card = model_card(leader, statistics, results.audit, results.intake, responses)
    else:
        paragraphs, card = list(_bundle_methods(results)), _evaluated_card(results)
        caption += " All but its first row came with the bundle."
    (folder / f"{results.name}_methods.txt").write_text("\n\n".join(paragraphs) + "\n", "utf-8")
    (folder / f"{results.name}_model_card.md").write_text(str(card), "utf-8")
    yield from paragraphs
    yield card.table(caption)


def provenance_blocks(results: CohortResults) -> Iterator[Block]:
    yield _software()
    if results.study:
        yield from _run_times(results.study)
        yield from _study_provenance(results.study)
    rows = [
        [name, outcome["made_by"], ", ".join(map(str, outcome["folds"])), outcome["checksum"]]
        for name, outcome in results.outcomes.items()
    ]
    caption = "The bundles, with the checksum in each one's bundle.json."
    yield Table("bundles", caption, ["Model", "Made by", "Folds", "Checksum"], rows)


def _run_times(study: Study) -> Iterator[Block]:
    folder = Path(study.path("benchmarks"))
    if not (files := sorted(folder.rglob("*.tsv"))):
        return
    jobs = pl.concat(
        pl.read_csv(path.read_bytes(), separator="\t", infer_schema=False).select(
            pl.col("s", "max_rss").cast(float, strict=False),
            stage=pl.lit(path.relative_to(folder).parts[0].removesuffix(".tsv")),
        )
        for path in files
    )
    stages = jobs.group_by("stage").agg(pl.len(), pl.sum("s") / 60, pl.max("max_rss") / 1024)
    rows = (
        {"Stage": stage, "Jobs": count, "Minutes": cell(minutes), "Most memory, GB": cell(memory)}
        for stage, count, minutes, memory in stages.sort("s", descending=True).iter_rows()
    )
    caption = (
        f"Each job's latest run: {stages['s'].sum():.1f} minutes in all. One that found its values "
        "in the cache is short."
    )
    yield Table.from_rows("run_times", caption, rows)


def _study_methods(results: CohortResults, study: Study) -> Iterator[str]:
    statistics = results.statistics
    yield paragraph("data", statistics, results.audit, results.intake)
    for name in results.models:
        yield f"{model_label(name, statistics)}. {paragraph('model', study.config.describe(name))}"
    yield paragraph("evaluation", statistics) if statistics["test"] else NO_TEST


def _bundle_methods(results: CohortResults) -> Iterator[str]:
    reasons = Counter(results.left_out.values())
    yield (
        f"Of {results.intake['listed']} listed photos, {results.statistics['test']['photos']} were "
        f"scored, against grades of {', '.join(results.grades)}. "
        + "".join(f"Left out as {why}: {photos}. " for why, photos in reasons.items())
        + "The models were frozen beforehand, and this evaluation fitted nothing."
    )
    for name, card in results.cards.items():
        model = " ".join(filter(None, [f"{name}.", card.says("Model"), card.says(PRECISION)]))
        yield f"{model} Its training data: {card.says('Data') or 'not stated.'}"
    yield paragraph("evaluation", results.statistics, True)


def _evaluated_card(results: CohortResults) -> ModelCard:
    test, name = results.statistics["test"], results.leader
    metrics = test["models"][name]["metrics"]
    sentences = [
        f"Evaluated on {test['units']} {results.statistics['unit']}s of {test['subjects']} "
        f"subjects of {results.name}, with 95% intervals.",
        *(f"{heading(m)}: {format_estimate(metrics[m], m)}." for m in MAIN if m in metrics),
        f"For comparison, {baseline_score(test, results.grades)}.",
        describe_outcomes(results, name),
        *worst_first(cohort_findings(results))[:MOST_LIMITS],
    ]
    text = escaped(" ".join(sentences).strip())
    return results.cards[name].updated([CardPart(AT_THE_SITE, "23a", text)])


def _software() -> str:
    installed = packages_distributions()
    names = (installed[module][0] for module in LIBRARIES.split() if module in installed)
    libraries = ", ".join(f"{name} {version(name)}" for name in names)
    python = platform.python_version()
    return f"Made by acnegrade {__version__} on Python {python}, with {libraries}."


def _study_provenance(study: Study) -> Iterator[Block]:
    rows = []
    for name in study.encoders():
        folder = study.path("encoder_weights", encoder=name)
        record = read_record(Path(folder, "encoder.json"), "encoder")
        rows.append([name, record["public"] or LOCAL, record["sha256"]])

    def detector(name: str, detail: str, folder: str) -> list[str]:
        first, origin = study.config.detectors[name].first_weights, Origin.read(Path(folder))
        source = LOCAL if first and first.local else origin.source
        return [f"{name}, {detail}", source, origin.identity]

    for name in study.pretrained_detectors():
        rows.append(detector(name, "at the start", study.path("detector_weights", detector=name)))
    for cohort, name, fold in study.detector_runs():
        folder = study.detector_path("detector", cohort, name, fold)
        rows.append(detector(name, f"{cohort}, fold {fold}", folder))
    yield Table("weights", "Weights.", ["Name", "Source", "Hash"], rows)
    settings = study.config.model_dump(exclude={"cohorts": {"__all__": {"columns", "sheet"}}})
    text = json.dumps(_without_paths(settings), indent=2, ensure_ascii=False)
    yield Verbatim("All settings, but for paths and the table's headings", text)


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_paths, value))
    return (
        LOCAL if isinstance(value, Path) or (isinstance(value, str) and _is_path(value)) else value
    )


def _is_path(text: str) -> bool:
    """Tell a path from the name of weights to download, since both are text."""
    is_found = os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111 (Path's can raise)
    return os.path.isabs(text) or (is_found and Path(text).name != text)  # noqa: PTH117
