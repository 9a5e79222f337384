"""Bundles of format version 1, in today's terms. Only this file knows their layout."""

import json
from pathlib import Path

from safetensors import safe_open

from acnegrade.store.records import Record

# Version 1 kept a detector's zoom, and not the two sizes whose ratio it is. A power of two as the
# divisor gives the very same zoom back.
LESION_SIZE = 2**16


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
