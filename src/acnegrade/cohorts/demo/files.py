"""Writes what a clinic would have: JPEG photos, a CSV table and VOC boxes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

from acnegrade.cohorts.demo.spots import Lesion
from acnegrade.store.exports import write_csv


def write_photo(path: Path, photo: Image.Image, quality: int = 92) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    photo.save(path, quality=quality)


def write_labels(folder: Path, rows: Sequence[Mapping[str, object]]) -> None:
    write_csv(folder / "labels.csv", list(rows[0]), (list(row.values()) for row in rows))


def write_voc(folder: Path, image: str, size: tuple[int, int], lesions: Sequence[Lesion]) -> None:
    def add(parent: ElementTree.Element, tag: str, **values: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for name, value in values.items():
            ElementTree.SubElement(element, name).text = str(value)
        return element

    root = ElementTree.Element("annotation")
    add(root, "size", width=size[0], height=size[1], depth=3)
    for lesion in lesions:
        x0, y0, x1, y1 = lesion.corners
        element = add(root, "object", name=lesion.lesion_type)
        add(element, "bndbox", xmin=x0 + 1, ymin=y0 + 1, xmax=x1, ymax=y1)
    ElementTree.indent(root)
    folder.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write((folder / image).with_suffix(".xml"), encoding="utf-8")
