"""The demo's two cohorts, as a clinic would have them: JPEG photos, a CSV table and VOC boxes.

The main one has two views a subject, one rater and some planted duplicates. The external one has
three views a subject, and three raters who drew on crops.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageOps

from acnegrade.cohorts.demo_faces import (
    LESION_SHARES,
    SKIN_TONES,
    DrawnLesion,
    draw_appearance,
    draw_scene,
)
from acnegrade.files import atomic_write
from acnegrade.progress import Progress
from acnegrade.schema import Drawing
from acnegrade.text import write_csv

EXTERNAL_VIEWS = {"left": -0.9, "front": 0.0, "right": 0.9}
EXTERNAL_COUNTS = [(1, 6), (5, 14), (12, 28), (25, 45)]  # a view's, by grade: these scales overlap
MIRRORED = ("c", "x001_front.jpg")  # the crop that registration must refuse

# Hayashi's grades, with the range of counts that is drawn for each.
COUNTS = {"Mild": (0, 5), "Moderate": (6, 20), "Severe": (21, 50), "Very severe": (51, 70)}
# As on Pillsbury's scale, each of these grades brings a further type: the shares of comedones,
# papules, pustules and nodules. All have the same range of counts.
TYPE_MIXES = {
    "Grade 1": (0.95, 0.05, 0, 0),
    "Grade 2": (0.5, 0.45, 0.05, 0),
    "Grade 3": (0.25, 0.3, 0.45, 0),
    "Grade 4": (0.15, 0.25, 0.3, 0.3),
}
ANY_COUNT = (10, 40)
VIEWS = {"left": -1.0, "right": 1.0}
# Dealt out in turn. The length shares no factor with the numbers of grades and of tones.
SPLIT_CYCLE = ("train", "test", "train", "validation", "train", "test", "train")
DUPLICATE_KINDS = ("leaked", "regraded", "mirrored", "shrunk")


def write_photo(path: Path, photo: Image.Image, quality: int = 92) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    photo.save(path, quality=quality)


def _write_labels(folder: Path, rows: Sequence[Mapping[str, object]]) -> None:
    write_csv(folder / "labels.csv", list(rows[0]), (list(row.values()) for row in rows))


def write_voc(
    folder: Path, image: str, size: tuple[int, int], lesions: Sequence[DrawnLesion]
) -> None:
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


@dataclass(frozen=True)
class RaterHabits:
    sees: float  # the share of lesions that get a box
    ignores: str  # a type that never does
    lean: int  # how the grade errs, when it does


RATERS = {
    "a": RaterHabits(0.95, "", 0),
    "b": RaterHabits(0.9, "comedone", -1),
    "c": RaterHabits(0.7, "", 1),
}


def _draw_external(drawing: Drawing, folder: Path) -> None:
    rows = []
    for number in range(drawing.subjects):
        rng = np.random.default_rng([drawing.seed, number])
        subject, grade, tone = (
            f"x{number:03d}",
            number % len(EXTERNAL_COUNTS),
            7 * number % len(SKIN_TONES),
        )
        look = draw_appearance(tone, rng)
        grades = {
            f"grade_{name}": 1 + np.clip(grade + habits.lean * (rng.random() < 0.5), 0, 3)
            for name, habits in RATERS.items()
        }
        for view, turn in EXTERNAL_VIEWS.items():
            image = f"{subject}_{view}.jpg"
            photo, lesions = draw_scene(
                look, turn, int(rng.integers(*EXTERNAL_COUNTS[grade])), drawing, rng
            )
            write_photo(folder / "photos" / image, photo)
            for name, habits in RATERS.items():
                seen = [spot for spot in lesions if rng.random() < habits.sees]
                crop, boxes = _crop_around(
                    photo, [s for s in seen if s.lesion_type != habits.ignores], rng
                )
                if (name, image) == MIRRORED:
                    crop, boxes = ImageOps.mirror(crop), [box.mirrored(crop.width) for box in boxes]
                write_photo(folder / "crops" / name / image, crop)
                write_voc(folder / "boxes" / name, image, crop.size, boxes)
            rows.append({"image": image, "subject": subject, "view": view, **grades})
    _write_labels(folder, rows)


def _crop_around(
    photo: Image.Image, lesions: list[DrawnLesion], rng: np.random.Generator
) -> tuple[Image.Image, list[DrawnLesion]]:
    """A window around the lesions and the middle of the photo, at a scale of its own."""
    size = np.array(photo.size)
    points = np.array(
        [0.35 * size, 0.8 * size, *(s.corners[i : i + 2] for s in lesions for i in (0, 2))]
    )
    near = (points.min(axis=0) - rng.uniform(0.02, 0.08, 2) * size).clip(min=0).astype(int)
    far = np.minimum(points.max(axis=0) + rng.uniform(0.02, 0.08, 2) * size, size).astype(int)
    zoom = rng.uniform(0.9, 1.2)
    crop = ImageOps.scale(photo.crop((*near, *far)), zoom)
    return crop, [lesion.moved(-near[0], -near[1], zoom) for lesion in lesions]


@dataclass(frozen=True)
class DemoRow:
    image: str
    grade: str
    count: int
    subject: str
    view: str
    split: str
    skin_tone: int


def draw_cohort(job: Drawing, out: Path) -> None:
    with atomic_write(out) as folder:
        draw = _draw_external if job.external else _draw_main
        draw(job, folder)


def _draw_main(drawing: Drawing, folder: Path) -> None:
    progress = Progress("demo subjects", drawing.subjects)
    lesions: dict[DemoRow, list[DrawnLesion]] = {}
    for subject in range(drawing.subjects):
        lesions |= _draw_subject(subject, drawing, folder)
        progress.advance()
    originals = [row for row in lesions if row.split == "train"][:: len(VIEWS)]
    copies = [
        _plant_duplicate(
            drawing.subjects + n,
            DUPLICATE_KINDS[n % len(DUPLICATE_KINDS)],
            row,
            lesions[row],
            folder,
        )
        for n, row in enumerate(originals[: drawing.duplicates])
    ]
    _write_labels(folder, [asdict(row) for row in [*lesions, *copies]])


def _draw_subject(number: int, drawing: Drawing, folder: Path) -> dict[DemoRow, list[DrawnLesion]]:
    rng = np.random.default_rng([drawing.seed, number])
    subject = f"s{number:03d}"
    grade = list(TYPE_MIXES if drawing.by_type else COUNTS)[number % len(COUNTS)]
    tone = (number + number // 20) % len(SKIN_TONES)  # the offset pairs each tone with each grade
    look, split = draw_appearance(tone, rng), SPLIT_CYCLE[number % len(SPLIT_CYCLE)]
    drawn = {}
    for view, turn in VIEWS.items():
        count = int(rng.integers(*COUNTS.get(grade, ANY_COUNT), endpoint=True))
        row = DemoRow(f"{subject}_{view}.jpg", grade, count, subject, view, split, tone + 1)
        mix = TYPE_MIXES.get(grade, LESION_SHARES)
        photo, drawn[row] = draw_scene(look, turn * rng.uniform(0.6, 1), count, drawing, rng, mix)
        write_photo(folder / "photos" / row.image, photo)
        write_voc(folder / "boxes", row.image, photo.size, drawn[row])
    return drawn


def _plant_duplicate(
    number: int, plant: str, original: DemoRow, lesions: list[DrawnLesion], folder: Path
) -> DemoRow:
    """A copy of a training photo under a new subject: in the test set, or with another grade."""
    grades, subject = list(TYPE_MIXES if original.grade in TYPE_MIXES else COUNTS), f"s{number:03d}"
    copy = replace(original, image=f"{subject}_{original.view}.jpg", subject=subject)
    if plant == "regraded":
        copy = replace(copy, grade=grades[abs(grades.index(copy.grade) - 1)])
    else:
        copy = replace(copy, split="test")
    source, target = (folder / "photos" / row.image for row in (original, copy))
    with Image.open(source) as opened:
        photo = opened.copy()
    if plant == "mirrored":
        photo, lesions = ImageOps.mirror(photo), [spot.mirrored(photo.width) for spot in lesions]
    if plant == "shrunk":
        photo, lesions = ImageOps.scale(photo, 0.8), [lesion.moved(0, 0, 0.8) for lesion in lesions]
    if plant in ("mirrored", "shrunk"):
        write_photo(target, photo, quality=85)
    else:
        target.write_bytes(source.read_bytes())
    write_voc(folder / "boxes", copy.image, photo.size, lesions)
    return copy
