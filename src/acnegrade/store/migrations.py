"""Turns what earlier releases stored into today's form, as it is read.

The files themselves are not rewritten. The Snakefile loads this module, so it must load with no
library installed. That is why the Parquet segments of an earlier cache are read in cli/pruning.py.
"""

import json
import re
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acnegrade.files import DRAFT_PICTURE, digest, file_sha256, has_format, starts_with
from acnegrade.versions import FORMATS

if TYPE_CHECKING:
    import pyarrow as pa

# By format, the fields that were added later, each with the value that its absence stands for.
ADDED_FIELDS: dict[str, dict[str, Any]] = {
    "boxes": {"learnt": "boxes", "types": []},
    "encoder": {"antialias": True},
    "grader": {"by_visit": False},
    "guards": {"conformal": {}},
    "intake": {"giveaways": [], "model_labelled": [], "photo_size": None, "subjects": None},
    "labels": {"by_visit": False},
}
# A bundle of version 1 kept a detector's zoom, and not the two sizes whose ratio it is. A power of
# two as the divisor gives the very same zoom back.
LESION_SIZE = 2**16
RENAMED_FOLD_FILES = {
    "count_table.json": "counts.json",
    "detector.safetensors": "detector/model.safetensors",
}
# Model cards once estimated skin tone from the photos, and made subgroups of any column.
ESTIMATED_TONE = re.compile(r"Tones\s+are\s+estimated\s+from\s+the\s+photos")
OLD_SUBGROUP_CLAIMS = re.compile(
    r" ?(Test \w+ whose skin looks brown or dark: \d+\. Little is known of such skin"
    r"|Accuracy is lower where .*? Among many subgroups, one can be low by chance"
    r"|Subgroups with fewer than \d+ subjects: \d+ of \d+)\.",
    re.DOTALL,
)

# An output folder of release 0.1.0 has no manifest. These tell its files by their first bytes.
UNLISTED_COMMANDS = ("audit", "bundle", "endpoints", "evaluate", "grade")
UNLISTED_LOCK = ".lock"
EDITED = "edited"  # in place of the hash of a file whose first content is lost
SHIPPED_ROUTING = "8ac0c59f405a4621"  # the digest of the rules, less their sensitivity
REVIEW_PICTURE = re.compile(r"\d+-\d\.jpg")
REVIEW_PAGE = rb"(?s)<!doctype html>.*<title>Review of grades by "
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


def upgrade_record(record: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a JSON file's record, or the metadata of a table, a store or some heads."""
    kind = record["format"]
    for field, value in ADDED_FIELDS.get(kind, {}).items():
        record.setdefault(field, copy(value))
    if kind == "intake":
        for crops in record["crops"].values():
            for crop in crops.values():
                crop.pop("corrected", None)
    elif kind == "heads" and "fusion" in record["job"]:  # LENS-GRF's
        record["job"].setdefault("shortcut", False)
    elif kind == "heads" and "encoders" in record["job"]:  # a density detector's
        record["job"].setdefault("learnt", "boxes")
    return record


def upgrade_table(kind: str, table: "pa.Table") -> "pa.Table":
    if kind == "photos" and "corrected" in table.column_names:
        return table.drop_columns("corrected")
    return table


def upgrade_bundle_config(manifest: dict[str, Any], bundle: Path) -> dict[str, Any]:
    """Return a bundle's settings. Its manifest stays as it is, since a checksum covers that."""
    recipe: dict[str, Any] = manifest["recipe"]
    if not _is_first_bundle(manifest):
        return recipe
    method = {name: recipe[name] for name in ("kind", "confidence", "prior_smoothing", "stack")}
    method["boxes"] = "rater" if recipe["privileged"] else "detector"
    if recipe["kind"] == "lens_grf":
        from safetensors import safe_open

        with safe_open(bundle / f"folds/{manifest['folds'][0]}/fusion.safetensors", "np") as file:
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


def upgrade_fold_files(manifest: dict[str, Any], files: dict[str, Path]) -> dict[str, Path]:
    """Return the files of a bundle's fold by today's names."""
    if not _is_first_bundle(manifest):
        return files
    return {
        RENAMED_FOLD_FILES.get(name, name.replace("density/", "detector/")): path
        for name, path in files.items()
    }


def _is_first_bundle(manifest: dict[str, Any]) -> bool:
    return (manifest["format"], manifest["format_version"]) == ("bundle", 1)


def upgrade_card(parts: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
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


def find_unlisted_outputs(folder: Path, command: str) -> dict[str, str | None]:
    """Find a command's files in a folder with no manifest. Each name has its hash, where the file
    is known not to have been edited or nobody would edit it."""
    if command == "bundle":
        return _bundle_files(folder)
    found: dict[str, str | None] = {}
    for path in _output_files(folder, command):
        if path.is_file() and not path.is_symlink():
            is_disposable = path.suffix == ".jpg" or path.name.startswith(".")
            name = path.relative_to(folder).as_posix()
            found[name] = file_sha256(path) if is_disposable else None
    return found


def unmarked_review_pictures(folder: Path) -> set[str]:
    """Name the pictures that a review page shows, or that release 0.1.0 left when it was killed.
    That release put no comment in them, by which they could be told from photos."""
    if starts_with(page := folder / "index.html", REVIEW_PAGE):
        return set(re.findall(r'="(\d+-\d\.jpg)"', page.read_text("utf-8", "replace")))
    names = (path.name for path in folder.glob("*.jpg") if REVIEW_PICTURE.fullmatch(path.name))
    return set(names) if (folder / ".acnegrade-review").exists() else set()


def _bundle_files(folder: Path) -> dict[str, str | None]:
    if not has_format(manifest := folder / "bundle.json", "bundle"):
        return {}
    bundle = json.loads(manifest.read_bytes())
    if bundle.get("format_version") not in range(FORMATS["bundle"] + 1):
        return {}  # so it is taken for the user's, and left alone
    found: dict[str, str | None] = {manifest.name: file_sha256(manifest)}
    for name, sha256 in bundle["files"].items():
        if re.match(r"(encoders|folds)/(?!.*\.\./)", name):
            found[name] = sha256
    if (folder / "model_card.md").is_file():
        found["model_card.md"] = None
    if (routing := folder / "routing.json").is_file():
        rules = json.loads(routing.read_bytes()) if has_format(routing, "routing") else {}
        is_shipped = digest(rules | {"sensitivity": None}).startswith(SHIPPED_ROUTING)
        is_unedited = is_shipped and rules.get("sensitivity") == bundle.get("sensitivity")
        found[routing.name] = file_sha256(routing) if is_unedited else EDITED
    return found


def _output_files(folder: Path, command: str) -> Iterator[Path]:
    if command == "grade":
        yield from _matching(folder, GRADE_FILES)
        yield from (folder / f".partial-{name}" for name in GRADE_FILES)
        yield from (
            folder / "review" / name for name in unmarked_review_pictures(folder / "review")
        )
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
