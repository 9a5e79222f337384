"""The files that Label Studio and CVAT import: the labels to offer, and the drafts."""

import json
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from acnegrade.cohorts.annotations.draft_names import CHECKED, NO_LESIONS
from acnegrade.drafts.draft import Draft, DraftBox
from acnegrade.store.records import Record

COLOURS = ("#00c8ff", "#00e05a", "#ffe600", "#2040ff", "#ffffff", "#a040ff")  # none is a skin's


def write_label_studio(
    folder: Path, drafts: Sequence[Draft], labels: Sequence[str], served_at: str, model: str
) -> None:
    """`served_at` is the photos' folder, below the one that Label Studio serves files from."""
    view = Element("View")
    tags = SubElement(view, "Choices", name="tags", toName="image", choice="multiple")
    SubElement(tags, "Choice", value=NO_LESIONS)
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    boxes = SubElement(view, "RectangleLabels", name="label", toName="image", opacity="0")
    for label, colour in zip(labels, cycle(COLOURS)):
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
        for (label, kind), colour in zip(kinds.items(), cycle(COLOURS))
    ]
    _write_xml(folder / "drafts.xml", root)
    _write_json(folder / "labels.json", offered)


def _write_xml(path: Path, root: Element) -> None:
    path.parent.mkdir(exist_ok=True)
    indent(root)
    ElementTree(root).write(path, encoding="utf-8")


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=1), encoding="utf-8")
