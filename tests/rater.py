"""Stands in for a person who corrects a round of drafts, and for each tool's export."""

import csv
import json
from xml.etree import ElementTree
from zipfile import ZipFile

NO_LESIONS = {
    "type": "choices",
    "from_name": "tags",
    "to_name": "image",
    "value": {"choices": ["no lesions"]},
}


def photos_of(folder):
    """A round's photos, by the names of their copies."""
    with (folder / "photos.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["file"]: row["photo"] for row in csv.DictReader(file)}


def tasks_of(folder):
    names, tasks = photos_of(folder), json.loads((folder / "label-studio/tasks.json").read_text())
    return {names[task["data"]["image"].rpartition("/")[2]]: task for task in tasks}


def label_studio_export(folder, edits):
    """`edits` turn a photo's draft into what is submitted. The other tasks stay unfinished."""
    exported = []
    for number, (photo, task) in enumerate(tasks_of(folder).items(), start=1):
        draft = task["predictions"][0]["result"]
        done = [{"result": edits[photo](draft), "was_cancelled": False}] if photo in edits else []
        exported.append({"id": number, "data": task["data"], "annotations": done})
    return json.dumps(exported)


def cvat_export(folder, edits, path):
    """`edits` change a photo's <image>. CVAT lists every photo, marks all that it has imported
    as from a `file`, writes two decimals, and packs the result."""
    root, names = ElementTree.parse(folder / "cvat/drafts.xml").getroot(), photos_of(folder)
    for image in root.iter("image"):
        for box in image:
            corners = {key: f"{float(box.get(key)):.2f}" for key in ("xtl", "ytl", "xbr", "ybr")}
            box.attrib |= {**corners, "source": "file", "z_order": "0"}
        edits.get(names[image.get("name")], list)(image)
    path.parent.mkdir(exist_ok=True)
    with ZipFile(path, "w") as archive:
        archive.writestr(
            "annotations.xml", ElementTree.tostring(root, "utf-8", xml_declaration=True)
        )
