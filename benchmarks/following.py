"""Following lesions on real photos: python benchmarks/following.py BUNDLE DATA WORK [all]

DATA holds portraits/, phone-diary/ and acne04/. WORK gets the altered photos and the results.
Without `all`, it takes every second sitter, which leaves out those that the limits were set on.
"""

import csv
import logging
import sys
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
from PIL import Image, ImageOps

from acnegrade import Grader
from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import read_photo
from acnegrade.features.augmentation import relit
from acnegrade.features.grafts import cut_grafts, paste_grafts, smooth_places, stands_alone
from acnegrade.report.grade_folder import grade_into
from acnegrade.text import write_csv

TRUTH = np.array(["persisting", "new", "resolved"] * 6)
DARK = ("black", "west_asian")


def read(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def follow_pairs(grader: Grader, work: Path, pairs: list[tuple[Path, Path]]) -> list:
    """Return the grades of the later photos, of the pairs in which both got a grade."""
    later = []
    for pair in pairs:
        rows = [[path, "s", visit] for visit, path in enumerate(pair, start=1)]
        write_csv(work / "pair.csv", ["image", "subject", "visit"], rows)
        grades = grader.grade(list(pair), table=work / "pair.csv")
        later += grades[1:] if all(grade.grade for grade in grades) else []
    return later


def report_pairs(name: str, later: list) -> None:
    states = Counter(lesion.state for grade in later for lesion in grade.lesions)
    registered = sum(bool(grade.visit.state_counts) for grade in later)
    print(f"{name}: {registered} of {len(later)} pairs registered; lesions {dict(states)}")


def real_lesions(acne04: Path) -> list:
    """Return some lesions' grafts and sizes. The face is about as large as in a portrait."""
    found = []
    for name in (acne04 / "unaltered.txt").read_text().split()[::3]:
        [file] = acne04.glob(f"Detection/**/{Path(name).stem}.xml")
        marks = ElementTree.parse(file).iter("bndbox")
        corners = ("xmin", "ymin", "xmax", "ymax")
        boxes = Boxes.of([[float(mark.findtext(c)) for c in corners] + [1] for mark in marks])
        pixels = read_photo(next(acne04.glob(f"Classification/**/{name}")))
        boxes = boxes[stands_alone(pixels, boxes)]
        found += zip(cut_grafts(pixels, boxes), boxes.sizes, strict=True)
    return found


def graft_pair(source: Path, face: list[int], lesions: list, files: list[Path]) -> np.ndarray:
    """Write two visits of one portrait, and return where the lesions lie in the second."""
    rng, pixels = np.random.default_rng(face), read_photo(source)
    grafts, sizes = zip(*(lesions[n] for n in rng.choice(len(lesions), len(TRUTH))), strict=True)
    x0, y0, x1, y1 = face
    places = smooth_places(pixels[y0:y1, x0:x1], np.array(sizes), Boxes.of(), rng)
    places = places.with_corners(places.corners + np.array([x0, y0] * 2))
    first, second = (
        paste_grafts(pixels, [grafts[n] for n in chosen], places[chosen])
        for chosen in (np.flatnonzero(TRUTH[: len(places)] != s) for s in ("new", "resolved"))
    )
    size = np.array(pixels.shape[1::-1])
    moves = rng.uniform(-0.04, 0.04, (4, 2)) + rng.uniform(-0.05, 0.05, 2)
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    pose = cv2.getPerspectiveTransform(*np.float32([square * size, (square + moves) * size]))
    turn = cv2.getRotationMatrix2D(size / 2, rng.uniform(-15, 15), rng.uniform(0.85, 1.1))
    pose = np.vstack([turn, [0, 0, 1]]) @ pose
    second = cv2.warpPerspective(second, pose, size, borderMode=cv2.BORDER_REPLICATE)
    second = (second + rng.normal(0, 2, second.shape)).clip(0, 255).astype(np.uint8)
    Image.fromarray(first).save(files[0], quality=92)
    relit(Image.fromarray(second), rng).save(files[1], quality=92)
    return cv2.perspectiveTransform(places.centres[None], pose)[0]


def grafted(grader: Grader, data: Path, work: Path, people: list[dict[str, str]]) -> None:
    lesions, tally = real_lesions(data / "acne04"), {}
    for person in people:
        files = [work / f"{person['subject']}_graft{n}.jpg" for n in (0, 1)]
        face = [int(person[f"face_{corner}"]) for corner in ("x0", "y0", "x1", "y1")]
        places = graft_pair(data / "portraits/photos" / person["image"], face, lesions, files)
        rows = [row for grade in follow_pairs(grader, work, [files]) for row in grade.lesions]
        centres = np.reshape([row.box[:4] for row in rows], (-1, 2, 2)).mean(axis=1)
        for place, truth in zip(places, TRUTH, strict=False):
            away = np.hypot(*(centres - place).T)
            state = rows[away.argmin()].state if (away < 10).any() else "not found"
            skin = "dark" if person["ethnicity"] in DARK else "light"
            tally.setdefault((skin, str(truth)), Counter())[state] += 1
    for (skin, truth), states in sorted(tally.items()):
        right = states[truth] / max(states.total() - states["not found"], 1)
        print(f"grafts on {skin} skin, {truth}: {right:.0%} of those found; {dict(states)}")


def portraits(grader: Grader, data: Path, work: Path, people: list[dict[str, str]]) -> None:
    fronts = [data / "portraits/photos" / person["image"] for person in people]
    lefts, rights = (
        [data / f"portraits/turned/{front.stem}_{side}_3quarter.jpg" for front in fronts]
        for side in ("left", "right")
    )

    def mirrored(path: Path) -> Path:
        ImageOps.mirror(Image.open(path)).save(file := work / f"mirrored_{path.name}", quality=95)
        return file

    def smiling(path: Path) -> Path:
        return path.with_name(path.name.replace("neutral", "smiling"))

    for name, pairs in {
        "neutral and smiling, front": [(path, smiling(path)) for path in fronts],
        "neutral and smiling, side": [(path, smiling(path)) for path in lefts],
        "another person": pairwise(fronts),
        "the other cheek": zip(lefts, rights, strict=True),
        "the other cheek, mirrored": zip(lefts, map(mirrored, rights), strict=True),
        "the same photo, mirrored": [(path, mirrored(path)) for path in fronts],
    }.items():
        report_pairs(name, follow_pairs(grader, work, list(pairs)))


def diary(grader: Grader, data: Path, work: Path) -> None:
    photos, table = sorted(data.glob("phone-diary/photos/3-*")), work / "diary.csv"
    rows = [[path, "3", number] for number, path in enumerate(photos, start=1)]
    write_csv(table, ["image", "subject", "visit"], rows)
    for name, listed in [("grading", None), ("following", table), ("from the cache", table)]:
        start = time.process_time()
        grade_into(work / "diary", grader, photos, listed, {}, review=False)
        print(f"diary, {name}: {(time.process_time() - start) / len(photos):.3f} s a photo")
    visits = [visit for visit in read(work / "diary/visits.csv") if visit["count"]]
    pairs = [(a, b) for a, b in pairwise(visits) if b["followed_from"] == a["visit"]]
    mean = np.mean([int(visit["count"]) for visit in visits])
    print(f"diary: {len(pairs)} of {len(visits) - 1} pairs registered; mean count {mean:.1f}")
    for name, changes in {
        "count": [int(b["count"]) - int(a["count"]) for a, b in pairs],
        "same skin": [int(b["count_same_skin"]) - int(a["count_same_skin"]) for a, b in pairs],
        "new less resolved": [int(b["count_new"]) - int(b["count_resolved"]) for _, b in pairs],
    }.items():
        print(f"diary, {name}: 95% limit {1.96 * np.sqrt(np.mean(np.square(changes))):.1f}")


if __name__ == "__main__":
    bundle, data, work = (Path(name).absolute() for name in sys.argv[1:4])
    work.mkdir(exist_ok=True)
    logging.disable()
    grader = Grader.load(bundle, cache=work / "cache")
    people = [row for row in read(data / "portraits/people.csv") if row["face_x0"]]
    people = people if sys.argv[4:] else people[1::2]
    diary(grader, data, work)
    portraits(grader, data, work, people)
    grafted(grader, data, work, people)
