"""Turns what earlier releases stored into today's form. No other module knows of old versions."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from safetensors import safe_open

from acnegrade.files import (
    DRAFT_PICTURE,
    REVIEW_PAGE,
    digest,
    file_sha256,
    review_pictures,
    starts_with,
)
from acnegrade.store.records import Record, has_format, read_record

# MERGED bundles.version_1: Bundles of format version 1, in today's terms. Only this file knows their layout.

# Version 1 kept a detector's zoom, and not the two sizes whose ratio it is. A power of two as the
# divisor gives the very same zoom back.
LESION_SIZE = 2**16

ESTIMATED_TONE = re.compile(r"Tones\s+are\s+estimated\s+from\s+the\s+photos")
OLD_SUBGROUP_CLAIMS = re.compile(
    r" ?(Test \w+ whose skin looks brown or dark: \d+\. Little is known of such skin"
    r"|Accuracy is lower where .*? Among many subgroups, one can be low by chance"
    r"|Subgroups with fewer than \d+ subjects: \d+ of \d+)\.",
    re.DOTALL,
)


def todays_name(name: str) -> str:
    """Return today's name for a file in a fold's folder."""
    renamed = {
        "count_table.json": "counts.json",
        "detector.safetensors": "detector/model.safetensors",
    }
    return renamed.get(name, name.replace("density/", "detector/"))


def todays_blueprint(recipe: Record, fold_folder: Path) -> Record:
    method = {name: recipe[name] for name in ("kind", "confidence", "prior_smoothing", "stack")}
    method["boxes"] = "rater" if recipe["privileged"] else "detector"
    if recipe["kind"] == "lens_grf":
        with safe_open(fold_folder / "fusion.safetensors", "numpy") as file:
            job = json.loads(file.metadata()["acnegrade"])["job"]
        method |= {"fusion": job["fusion"], "max_lesions": job["sizes"][2]}
    detector = lesion_size = None
    if yolo := recipe["yolo"]:
        detector = {**yolo, "kind": "yolo"}
        if yolo["zoom"]:
            detector["lesion_pixels"], lesion_size = yolo["zoom"] * LESION_SIZE, LESION_SIZE
    elif recipe["dense"]:
        density = {"encoders": [encoder["name"] for encoder in recipe["dense"]]}
        detector = {"kind": "density", "max_boxes": recipe["max_boxes"], "density": density}
    kept = {n: recipe[n] for n in ("model", "scale", "synthetic", "mask", "face", "patch", "dense")}
    return {**kept, "method": method, "detector": detector, "lesion_size": lesion_size}


# MERGED store.unlisted_outputs: Recognising our files in an output folder that has no manifest, as version 0.1.0 wrote them.

COMMANDS = ("audit", "bundle", "endpoints", "evaluate", "grade")
EDITED = "edited"  # in place of the hash of a file whose first content is lost
SHIPPED_ROUTING = "8ac0c59f405a4621"  # the digest of the rules, less their sensitivity
TABLE = rb"[^\n]*,notice,format_version\r?\n"
PAGE = rb"(?s)<!doctype html>.*<title>[^<]*: acne grading report</title>"
GRADE_FILES = {
    **dict.fromkeys(["grades.csv", "lesions.csv", "visits.csv", "course.csv"], TABLE),
    "course.html": rb"(?s).*<!-- written by acnegrade -->",
    "review/index.html": REVIEW_PAGE,
    "review/.acnegrade-review": rb"",
}
AUDIT_FILES = {
    "duplicates.csv": rb"\W*first,second,kind,inliers,agreement\r?\n",
    "groups.csv": rb"\W*image,group\r?\n",
    "unreadable.csv": rb"\W*image,problem\r?\n",
}
ROUND_FILES = (
    *("photos.csv", "cvat/drafts.xml", "cvat/labels.json"),
    *("label-studio/interface.xml", "label-studio/tasks.json"),
)


def find(folder: Path, command: str) -> dict[str, str | None]:
    """Each file's name, with its hash where it is known not to have been edited."""
    if command == "bundle":
        return _bundle(folder)
    return {
        path.relative_to(folder).as_posix(): file_sha256(path) if _is_disposable(path) else None
        for path in _files(folder, command)
        if path.is_file() and not path.is_symlink()
    }


def _is_disposable(path: Path) -> bool:
    return path.suffix == ".jpg" or path.name.startswith(".")


def _bundle(folder: Path) -> dict[str, str | None]:
    if not has_format(manifest := folder / "bundle.json", "bundle"):
        return {}
    bundle = read_record(manifest, "bundle")
    found: dict[str, str | None] = {manifest.name: file_sha256(manifest)}
    for name, sha256 in bundle["files"].items():
        if re.match(r"(encoders|folds)/(?!.*\.\./)", name):
            found[name] = sha256
    if (folder / "model_card.md").is_file():
        found["model_card.md"] = None
    if (routing := folder / "routing.json").is_file():
        rules = read_record(routing, "routing") if has_format(routing, "routing") else {}
        is_shipped = digest(rules | {"sensitivity": None}).startswith(SHIPPED_ROUTING)
        is_unedited = is_shipped and rules.get("sensitivity") == bundle.get("sensitivity")
        found[routing.name] = file_sha256(routing) if is_unedited else EDITED
    return found


def _files(folder: Path, command: str) -> Iterator[Path]:
    if command == "grade":
        yield from _matching(folder, GRADE_FILES)
        yield from (folder / f".partial-{name}" for name in GRADE_FILES)
        yield from (folder / "review" / name for name in review_pictures(folder / "review"))
        yield from folder.glob("review/.partial-*")
    elif command == "audit" and folder / "duplicates.csv" in _matching(folder, AUDIT_FILES):
        yield from _matching(folder, AUDIT_FILES)
    elif command == "endpoints" and has_format(folder / "endpoints.json", "endpoints"):
        yield from (folder / "endpoints.json", *_matching(folder, {"endpoints.html": PAGE}))
        yield from _report_files(folder, "paper")
    elif command == "evaluate" and has_format(folder / "evaluation.json", "evaluation"):
        yield folder / "evaluation.json"
        yield from _matching(folder, {"report.html": PAGE, "predictions.csv": TABLE})
        yield from (f for f in folder.glob("statistics.json") if has_format(f, "statistics"))
        yield from folder.glob(".partial-*.*")
        yield from _report_files(folder, "report")
    elif command == "report" and (folder / "cohorts").is_dir():
        yield from (folder / "headline.txt", *_matching(folder, {"report.html": PAGE}))
        yield from _report_files(folder, "report")
    elif command.startswith("round-"):
        yield from (folder / command / name for name in ROUND_FILES)
        yield from (p for p in folder.glob(f"{command}/photos/*") if DRAFT_PICTURE.match(p.name))


def _matching(folder: Path, patterns: dict[str, bytes]) -> list[Path]:
    return [folder / name for name, start in patterns.items() if starts_with(folder / name, start)]


def _report_files(folder: Path, name: str) -> Iterator[Path]:
    """Our tables and figures come in pairs, and unlike Matplotlib's usual ones bear no date."""
    yield from folder.glob(f".partial-{name}/**/*")
    yield from folder.glob(f"{name}/*_methods.txt")
    yield from folder.glob(f"{name}/*_model_card.md")
    for tex in folder.glob(f"{name}/tables/*.tex"):
        is_ours = starts_with(tex, rb"(?s)\\begin\{table\}\s+\\centering\s+\\caption.*\\toprule")
        if is_ours and tex.with_suffix(".csv").exists():
            yield from (tex, tex.with_suffix(".csv"))
    for svg in folder.glob(f"{name}/figures/*.svg"):
        is_ours = starts_with(svg, rb"(?s)(?!.*<dc:date>).*<dc:title>Matplotlib")
        if is_ours and svg.with_suffix(".pdf").exists():
            yield from (svg, svg.with_suffix(".pdf"))


def todays_card(parts: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    """Drop what a model card said of skin tones that were estimated from the photos, and of
    subgroups by any column. Each part is its topic, its items in TRIPOD+AI and its Markdown."""
    if not any(ESTIMATED_TONE.search(text) for _, _, text in parts):
        return parts
    renewed = (
        ("Skin tone", items, "Accuracy by skin tone is not known.")
        if ESTIMATED_TONE.search(text)
        else (topic, items, OLD_SUBGROUP_CLAIMS.sub("", text).strip())
        for topic, items, text in parts
    )
    return [(topic, items, text) for topic, items, text in renewed if text]
