"""Run times, versions, weights and settings."""

import json
import os
import platform
from collections.abc import Iterator
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

import polars as pl

from acnegrade import __version__
from acnegrade.detectors.origin import Origin
from acnegrade.pages.blocks import Block, Table, Verbatim, cell
from acnegrade.store.records import read_record
from acnegrade.workflow.study import Study

LIBRARIES = "torch timm ultralytics cv2 PIL numpy scipy sklearn zarr pyarrow polars"
LOCAL = "(a local file or folder)"


def run_times(study: Study) -> Iterator[Block]:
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
    yield Table.from_rows("run_times", caption, rows, most_open=0)


def software() -> str:
    installed = packages_distributions()
    names = (installed[module][0] for module in LIBRARIES.split() if module in installed)
    libraries = ", ".join(f"{name} {version(name)}" for name in names)
    python = platform.python_version()
    return f"Made by acnegrade {__version__} on Python {python}, with {libraries}."


def provenance(study: Study) -> Iterator[Block]:
    yield software()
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
        folder = study.of_detector("detector", cohort, name, fold)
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
    """Weights are text, which is either a path or a name to download."""
    is_found = os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111 (Path's can raise)
    return os.path.isabs(text) or (is_found and Path(text).name != text)  # noqa: PTH117
