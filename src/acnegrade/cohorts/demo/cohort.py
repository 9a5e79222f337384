"""The demo's main cohort: two views a subject, one rater, and some planted duplicates."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from acnegrade.cohorts.demo.external import draw_external
from acnegrade.cohorts.demo.face import SKIN_TONES
from acnegrade.cohorts.demo.files import write_labels, write_photo, write_voc
from acnegrade.cohorts.demo.scene import a_look, draw_scene
from acnegrade.cohorts.demo.spots import LESION_SHARES, Lesion
from acnegrade.config.schema import Drawing
from acnegrade.progress import Progress
from acnegrade.store.atomic import atomic_write

# Hayashi's grades, with the range of counts that is drawn for each.
COUNTS = {"Mild": (0, 5), "Moderate": (6, 20), "Severe": (21, 50), "Very severe": (51, 70)}
# As on Pillsbury's scale, each of these grades brings a further type: the shares of comedones,
# papules, pustules and nodules. All have the same range of counts.
MIXES = {
    "Grade 1": (0.95, 0.05, 0, 0),
    "Grade 2": (0.5, 0.45, 0.05, 0),
    "Grade 3": (0.25, 0.3, 0.45, 0),
    "Grade 4": (0.15, 0.25, 0.3, 0.3),
}
ANY_COUNT = (10, 40)
VIEWS = {"left": -1.0, "right": 1.0}
# Dealt out in turn. The length shares no factor with the numbers of grades and of tones.
SPLIT_CYCLE = ("train", "test", "train", "validation", "train", "test", "train")
PLANTS = ("leaked", "regraded", "mirrored", "shrunk")


@dataclass(frozen=True)
class Row:
    image: str
    grade: str
    count: int
    subject: str
    view: str
    split: str
    skin_tone: int


def draw_cohort(job: Drawing, out: Path) -> None:
    with atomic_write(out) as folder:
        draw = draw_external if job.external else _draw_main
        draw(job, folder)


def _draw_main(drawing: Drawing, folder: Path) -> None:
    progress = Progress("demo subjects", drawing.subjects)
    lesions: dict[Row, list[Lesion]] = {}
    for subject in range(drawing.subjects):
        lesions |= _draw_subject(subject, drawing, folder)
        progress.advance()
    originals = [row for row in lesions if row.split == "train"][:: len(VIEWS)]
    copies = [
        _plant(drawing.subjects + n, PLANTS[n % len(PLANTS)], row, lesions[row], folder)
        for n, row in enumerate(originals[: drawing.duplicates])
    ]
    write_labels(folder, [asdict(row) for row in [*lesions, *copies]])


def _draw_subject(number: int, drawing: Drawing, folder: Path) -> dict[Row, list[Lesion]]:
    rng = np.random.default_rng([drawing.seed, number])
    subject = f"s{number:03d}"
    grade = list(MIXES if drawing.by_type else COUNTS)[number % len(COUNTS)]
    tone = (number + number // 20) % len(SKIN_TONES)  # the offset pairs each tone with each grade
    look, split = a_look(tone, rng), SPLIT_CYCLE[number % len(SPLIT_CYCLE)]
    drawn = {}
    for view, turn in VIEWS.items():
        count = int(rng.integers(*COUNTS.get(grade, ANY_COUNT), endpoint=True))
        row = Row(f"{subject}_{view}.jpg", grade, count, subject, view, split, tone + 1)
        mix = MIXES.get(grade, LESION_SHARES)
        photo, drawn[row] = draw_scene(look, turn * rng.uniform(0.6, 1), count, drawing, rng, mix)
        write_photo(folder / "photos" / row.image, photo)
        write_voc(folder / "boxes", row.image, photo.size, drawn[row])
    return drawn


def _plant(number: int, plant: str, original: Row, lesions: list[Lesion], folder: Path) -> Row:
    """A copy of a training photo under a new subject: in the test set, or with another grade."""
    grades, subject = list(MIXES if original.grade in MIXES else COUNTS), f"s{number:03d}"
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
