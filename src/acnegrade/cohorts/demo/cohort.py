"""Writes the demo as a user's cohort would be: photos, a CSV table and VOC boxes."""

import csv
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from acnegrade.cohorts.demo.face import HAIR_COLOURS, SKIN_TONES, Look, draw_face
from acnegrade.cohorts.demo.spots import Lesion, draw_spots
from acnegrade.config.schema import Drawing
from acnegrade.progress import Progress
from acnegrade.store.atomic import published

# Hayashi's grades, with the range of counts that is drawn for each.
COUNTS = {"Mild": (0, 5), "Moderate": (6, 20), "Severe": (21, 50), "Very severe": (51, 70)}
VIEWS = {"left": -1.0, "right": 1.0}
# Dealt out in turn. The length shares no factor with the numbers of grades and of tones.
SPLIT_CYCLE = ("train", "test", "train", "validation", "train", "test", "train")


@dataclass(frozen=True)
class Row:
    image: str
    grade: str
    count: int
    subject: str
    view: str
    split: str
    skin_tone: int


def draw_cohort(drawing: Drawing, out: Path) -> None:
    with published(out) as folder:
        (folder / "photos").mkdir(parents=True)
        (folder / "boxes").mkdir()
        progress = Progress("demo subjects", drawing.subjects)
        rows = []
        for subject in range(drawing.subjects):
            rows += _draw_subject(subject, drawing, folder)
            progress.advance()
        rows += _plant_duplicates(rows, drawing, folder)
        with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(asdict(rows[0])))
            writer.writeheader()
            writer.writerows(map(asdict, rows))


def _draw_subject(number: int, drawing: Drawing, folder: Path) -> list[Row]:
    rng = np.random.default_rng([drawing.seed, number])
    subject = f"s{number:03d}"
    grade = list(COUNTS)[number % len(COUNTS)]
    tone = (number + number // 20) % len(SKIN_TONES)  # the offset pairs each tone with each grade
    look = Look(
        SKIN_TONES[tone], HAIR_COLOURS[rng.integers(len(HAIR_COLOURS))], rng.uniform(0.95, 1.08)
    )
    split = SPLIT_CYCLE[number % len(SPLIT_CYCLE)]
    rows = []
    for view, turn in VIEWS.items():
        count = int(rng.integers(*COUNTS[grade], endpoint=True))
        image, open_skin = draw_face(look, turn * rng.uniform(0.6, 1), drawing.size, rng)
        lesions = draw_spots(image, open_skin, count, int(rng.integers(0, 7)), rng)
        image += rng.normal(0, 2, (*open_skin.shape, 1))
        row = Row(f"{subject}_{view}.jpg", grade, count, subject, view, split, tone + 1)
        photo = Image.fromarray(image.clip(0, 255).astype(np.uint8))
        photo.save(folder / "photos" / row.image, quality=92)
        _write_voc(_voc_path(folder, row), photo.width, photo.height, lesions)
        rows.append(row)
    return rows


def _plant_duplicates(rows: list[Row], drawing: Drawing, folder: Path) -> list[Row]:
    """Copies of training photos under new subjects: leaks into the test set, and, every second
    one, a training photo with another grade."""
    grades = list(COUNTS)
    originals = [row for row in rows if row.split == "train"][:: len(VIEWS)]
    copies = []
    for number, original in enumerate(originals[: drawing.duplicates]):
        subject = f"s{drawing.subjects + number:03d}"
        copy = replace(original, image=f"{subject}_{original.view}.jpg", subject=subject)
        if number % 2:
            copy = replace(copy, grade=grades[abs(grades.index(copy.grade) - 1)])
        else:
            copy = replace(copy, split="test")
        shutil.copyfile(folder / "photos" / original.image, folder / "photos" / copy.image)
        shutil.copyfile(_voc_path(folder, original), _voc_path(folder, copy))
        copies.append(copy)
    return copies


def _voc_path(folder: Path, row: Row) -> Path:
    return (folder / "boxes" / row.image).with_suffix(".xml")


def _write_voc(path: Path, width: int, height: int, lesions: list[Lesion]) -> None:
    def add(parent: ElementTree.Element, tag: str, **values: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for name, value in values.items():
            ElementTree.SubElement(element, name).text = str(value)
        return element

    root = ElementTree.Element("annotation")
    add(root, "size", width=width, height=height, depth=3)
    for lesion in lesions:
        x0, y0, x1, y1 = lesion.corners
        element = add(root, "object", name=lesion.lesion_type)
        add(element, "bndbox", xmin=x0 + 1, ymin=y0 + 1, xmax=x1, ymax=y1)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8")
