"""Run times, versions, weights and settings, and the items of TRIPOD+AI and CLAIM."""

import json
import os
import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from acnegrade import __version__
from acnegrade.blocks import Block, Section, Table, Verbatim, cell
from acnegrade.detectors.origin import Origin
from acnegrade.store.records import read_record
from acnegrade.workflow.study import Study

# MERGED report.sections.provenance: Run times, versions, weights and settings.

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


# MERGED report.sections.checklist: The items of TRIPOD+AI and CLAIM, each with its place in this report.

AUTHORS = "The authors' to write."


def checklist(
    sections: Sequence[Section], cohorts: Sequence[str], trained: bool
) -> Iterator[Block]:
    """`cohorts` are those that have models. They were `trained` here, or came as bundles."""
    titles = {section.title: f"section-{n}" for n, section in enumerate(sections, start=1)}
    numbered = _numbered(sections)
    links = titles | {label: label.lower().replace(" ", "-") for label in numbered.values()}

    def places(key: str) -> list[str]:
        if key[0].isupper():
            return [title for title in titles if title.startswith(key)]
        names = {f"{cohort}_{key}" for cohort in cohorts}
        return [label for (_, name), label in numbered.items() if name in names]

    yield (
        "The wording is short, and this project's own, so go by the guidelines themselves when "
        "you submit. Only you can say what the last column asks for."
    )
    text = Path(__file__).with_name("checklist.yaml").read_text(encoding="utf-8")
    for name, guideline in yaml.safe_load(text).items():
        rows = []
        for number, item in guideline["items"].items():
            keys = item.get("in", ()) if trained else item.get("bundles", item.get("in", ()))
            where = [place for key in keys for place in places(key)]
            left = item.get("add", "") if where else AUTHORS
            rows.append([str(number), item["asks"], "; ".join(where), left])
        header = ["Item", "What it asks for", "Where it is", "What is left"]
        yield Table(name, guideline["title"], header, rows, links=links)


def _numbered(sections: Sequence[Section]) -> dict[tuple[str, str], str]:
    """What the page calls each table and figure."""
    blocks = [block for section in sections for block in section.blocks]
    names = {
        "Table": [block.name for block in blocks if isinstance(block, Table)],
        "Figure": [plot.name for block in blocks if isinstance(block, list) for plot in block],
    }
    return {
        (kind, name): f"{kind} {number}"
        for kind, listed in names.items()
        for number, name in enumerate(listed, start=1)
    }
