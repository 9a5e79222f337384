"""Drafts for Label Studio and CVAT: which photos to box next, with a model's boxes to correct."""

import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
from PIL import Image

from acnegrade.boxes import Boxes
from acnegrade.cohorts.annotations.drafts import (
    CHECKED,
    NO_LESIONS,
    UNTYPED,
    DraftName,
    box_checksum,
    short_hash,
)
from acnegrade.cohorts.photos import Photo
from acnegrade.files import seed_from
from acnegrade.store.records import Record
from acnegrade.store.tables import Label, SplitRow

# None is the colour of any skin.
LABEL_COLOURS = ("#00c8ff", "#00e05a", "#ffe600", "#2040ff", "#ffffff", "#a040ff")


class DraftBox(NamedTuple):
    corners: list[int]
    label: str


@dataclass(frozen=True)
class Draft:
    photo: Photo
    boxes: list[DraftBox]

    @classmethod
    def from_boxes(cls, photo: Photo, found: Boxes) -> "Draft":
        """Each box is widened to whole pixels, and lies on the photo."""
        size = np.array([photo.width, photo.height])
        near = np.floor(found.corners[:, :2]).clip(0, size - 1)
        far = np.ceil(found.corners[:, 2:]).clip(near + 1, size)
        corners = np.hstack([near, far]).astype(int).tolist()
        labels = (name or UNTYPED for name in found.lesion_type)
        return cls(photo, list(map(DraftBox, corners, labels)))

    @property
    def file(self) -> str:
        return DraftName(short_hash(self.photo.sha256), box_checksum(self.boxes)).file

    def save_photo(self, folder: Path) -> None:
        """Upright, in sRGB and with no metadata, so that a browser shows what the model saw."""
        Image.fromarray(self.photo.pixels()).save(folder / self.file, quality=95, subsampling=0)


class DraftCandidate(NamedTuple):
    photo: str
    group: str  # a subject's photos and their duplicates share it
    grade: int | None


def pick_photos(
    rows: Sequence[SplitRow],
    labels: Mapping[str, Label],
    taken: Container[str],
    most: int,
    seed: int,
) -> list[str]:
    """Pick among the photos that some fold learns from. Each fold's test photos draw their share
    among themselves, so that their grades have no say in which boxes that fold learns from."""
    tested_in: dict[str, list[int]] = {}
    for row in rows:
        if row["split"] == "test":
            tested_in.setdefault(row["photo"], []).append(row["fold"])
    parts: dict[tuple[int, ...], list[DraftCandidate]] = {}
    for photo, group in {r["photo"]: r["group"] for r in rows if r["split"] != "test"}.items():
        candidate = DraftCandidate(photo, group, labels[photo]["grade"])
        parts.setdefault(tuple(tested_in.get(photo, ())), []).append(candidate)
    turns = sorted(
        ((turn + 0.5) / len(part), folds, photo)
        for folds, part in parts.items()
        for turn, photo in enumerate(spread_over_groups(part, taken, most, seed))
    )
    return [photo for *_, photo in turns[:most]]


def spread_over_groups(
    photos: Sequence[DraftCandidate], taken: Container[str], most: int, seed: int
) -> list[str]:
    """Each next photo is of a group that has had the fewest turns, and then of such a grade.
    Those that are `taken` have had their turn."""
    photos = sorted(photos, key=lambda candidate: seed_from(seed, candidate.photo))
    groups = np.unique([candidate.group for candidate in photos], return_inverse=True)[1]
    grades = np.unique([str(candidate.grade) for candidate in photos], return_inverse=True)[1]
    free = np.array([candidate.photo not in taken for candidate in photos], bool)
    picked = []
    for _ in range(min(most, free.sum())):
        by_group, by_grade = (np.bincount(kinds, ~free)[kinds] for kinds in (groups, grades))
        turns = np.where(free, by_group * len(photos) + by_grade, np.inf)
        free[index := turns.argmin()] = False
        picked.append(photos[index].photo)
    return picked


def write_label_studio(
    folder: Path, drafts: Sequence[Draft], labels: Sequence[str], served_at: str, model: str
) -> None:
    """`served_at` is the photos' folder, below the one that Label Studio serves files from."""
    view = Element("View")
    tags = SubElement(view, "Choices", name="tags", toName="image", choice="multiple")
    SubElement(tags, "Choice", value=NO_LESIONS)
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    boxes = SubElement(view, "RectangleLabels", name="label", toName="image", opacity="0")
    for label, colour in zip(labels, cycle(LABEL_COLOURS)):
        SubElement(boxes, "Label", value=label, background=colour)
    tasks = []
    for draft in drafts:
        regions = [_region(draft, number, box) for number, box in enumerate(draft.boxes)]
        data = {"image": f"/data/local-files/?d={served_at}/{draft.file}"}
        tasks.append({"data": data, "predictions": [{"model_version": model, "result": regions}]})
    _write_xml(folder / "interface.xml", view)
    _write_json(folder / "tasks.json", tasks)


def _region(draft: Draft, number: int, box: DraftBox) -> Record:
    (x0, y0, x1, y1), width, height = box.corners, draft.photo.width, draft.photo.height
    return {
        "id": f"draft{number}",
        "type": "rectanglelabels",
        "from_name": "label",
        "to_name": "image",
        "original_width": width,
        "original_height": height,
        "value": {
            "x": 100 * x0 / width,
            "y": 100 * y0 / height,
            "width": 100 * (x1 - x0) / width,
            "height": 100 * (y1 - y0) / height,
            "rotation": 0,
            "rectanglelabels": [box.label],
        },
    }


def write_cvat(folder: Path, drafts: Sequence[Draft], labels: Sequence[str]) -> None:
    """The drafts are in the format `CVAT 1.1`, in which a task's images are numbered by name."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    for frame, draft in enumerate(sorted(drafts, key=lambda draft: draft.file)):
        size = {"width": str(draft.photo.width), "height": str(draft.photo.height)}
        image = SubElement(root, "image", {"id": str(frame), "name": draft.file, **size})
        for corners, label in draft.boxes:
            place = dict(zip(("xtl", "ytl", "xbr", "ybr"), map(str, corners), strict=True))
            SubElement(image, "box", {"label": label, "source": "auto", "occluded": "0", **place})
    kinds = {**dict.fromkeys(labels, "rectangle"), NO_LESIONS: "tag", CHECKED: "tag"}
    offered = [
        {"name": label, "type": kind, "color": colour, "attributes": []}
        for (label, kind), colour in zip(kinds.items(), cycle(LABEL_COLOURS))
    ]
    _write_xml(folder / "drafts.xml", root)
    _write_json(folder / "labels.json", offered)


def _write_xml(path: Path, root: Element) -> None:
    path.parent.mkdir(exist_ok=True)
    indent(root)
    ElementTree(root).write(path, encoding="utf-8")


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=1), encoding="utf-8")
