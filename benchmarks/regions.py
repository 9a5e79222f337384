"""A bundle's regions: against labelled points, on drawn heads, and their cost in time and accuracy.

python benchmarks/regions.py BUNDLE [--points TABLE] [--photos TABLE] [--heads N]

The table of points has `image`, `x`, `y`, `region`, `group` and `or`, which for a point on a
border is the other region, and otherwise the same.
The table of photos has `image`, `grade` and `count`. Images are named from their table's folder.
"""

import argparse
import csv
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from acnegrade import Grader
from acnegrade.boxes import Boxes
from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.photos import decode
from acnegrade.features.drawn_heads import Head, pose
from acnegrade.features.region_finder import Survey
from acnegrade.features.regions import PARTS
from acnegrade.features.window import Window
from acnegrade.inference.counting import USUAL, with_counts
from acnegrade.inference.grade import Grade
from acnegrade.inference.guards import GuardedPrediction
from acnegrade.methods.prediction import Prediction

SIDE, LESIONS = 320, 50
PROTOCOLS = [(45, 0, -45), (80, 0, -80), (45, -45), (0,)]


def rows_of(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def score_points(grader: Grader, table: Path) -> None:
    fold, outcomes = grader.folds[0], defaultdict(list)
    for rows in group_by(rows_of(table), lambda row: row["image"]):
        path = table.parent / rows[0]["image"]
        image = decode(path.read_bytes(), path)
        regions = fold.region_finder.find(image, fold.face_finder.frame(image).window)
        for row in rows:
            [found] = regions.at([float(row["x"]), float(row["y"])]) if regions else ["unknown"]
            for group in ("all", row["group"], *["off the borders"] * (row["or"] == row["region"])):
                outcomes[group].append(
                    (found == row["region"], found in (row["region"], row["or"]))
                )
    for group, own in outcomes.items():
        strict, either = np.mean(own, axis=0)
        print(
            f"{group}: {strict:.1%} of {len(own)} points; {either:.1%} with either side of a border"
        )


def score_photos(grader: Grader, table: Path) -> None:
    rows = rows_of(table)
    paths, names = [table.parent / row["image"] for row in rows], grader.scale.grades
    finder, spent = grader.folds[0].region_finder, []
    grader.grade_photos(paths[:1])
    survey = finder.survey

    def timed(*arguments: object) -> Survey:
        start, found = time.process_time(), survey(*arguments)
        spent.append(time.process_time() - start)
        return found

    finder.survey, start = timed, time.process_time()
    whole = [grader.to_grade(guarded) for guarded in grader.predict(paths)]
    rest = time.process_time() - start - sum(spent)
    print(f"Regions take {np.mean(spent):.3f} s, {sum(spent) / rest:.2f} times the rest")
    by_region = [photo.grade for photo in grader.grade_photos(paths)]
    for name, grades in (("all lesions", whole), ("the face's", by_region)):
        pairs = [(g, row) for g, row in zip(grades, rows, strict=True) if g.grade]
        right = np.mean([names.index(g.grade) == int(row["grade"]) for g, row in pairs])
        errors = np.array([g.count - int(row["count"]) for g, row in pairs])
        error, bias = abs(errors).mean(), errors.mean()
        print(f"{name}: {right:.1%} of {len(pairs)} grades, count error {error:.2f} ({bias:+.2f})")
    for flag in ("no_regions", "by_halves"):
        print(f"{flag}: {sum(flag in grade.flags for grade in by_region)}")


def score_heads(grader: Grader, heads: int) -> None:
    """Each view is given the lesions that it shows, so that only regions and views are scored."""
    errors = defaultdict(list)
    for number in range(heads):
        rng = np.random.default_rng([1, number])
        head = Head.random(rng)
        # Lesions lie evenly over the skin that some view shows, the neck's and ears' too.
        turns = sorted({turn for protocol in PROTOCOLS for turn in protocol})
        wall = np.full((SIDE, SIDE, 3), 150, np.float32)
        pictures = {
            turn: head.draw(pose(turn + rng.normal(0, 4), *rng.normal(0, 4, 2)), 27, wall, rng)
            for turn in turns
        }
        skin = np.concatenate([p.places[p.parts > 0] for p in pictures.values()])
        parts = np.concatenate([p.parts[p.parts > 0] for p in pictures.values()])
        _, distinct = np.unique(np.rint(2 * skin), axis=0, return_index=True)
        chosen = rng.choice(distinct, 2 * LESIONS)
        truth = (parts[chosen] >= PARTS.index("forehead")).sum()
        views = {turn: view(grader, p, skin[chosen]) for turn, p in pictures.items()}
        for protocol in PROTOCOLS:
            own = [views[turn] for turn in protocol]
            joined, summed = with_counts(own[0], own).count, sum(v.count for v in own)
            errors[protocol].append((joined / truth - 1, summed / truth - 1))
    for protocol, own in errors.items():
        joined, summed = np.transpose(own)
        print(
            f"SYNTHETIC, views at {protocol}°: off by {abs(joined).mean():.1%} (bias "
            f"{joined.mean():+.1%}), within 10% for {(abs(joined) <= 0.1).sum()} of {heads}; "
            f"the sum of views is off by {summed.mean():+.0%}"
        )


def view(grader: Grader, picture: tuple[np.ndarray, ...], lesions: np.ndarray) -> Grade:
    pixels, parts, places = picture
    points, places = np.argwhere(parts > 0)[:, ::-1], places[parts > 0]
    gaps = (np.linalg.norm(places - lesion, axis=1) for lesion in lesions)
    seen = np.array([points[gap.argmin()] for gap in gaps if gap.min() < 0.15])
    boxes = Boxes.of(np.column_stack([seen, seen + 1, np.ones(len(seen))]))
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    regions = grader.folds[0].region_finder.find(image, Window.whole(SIDE, SIDE))
    found = Prediction("", np.eye(len(grader.scale.grades))[0], count=len(boxes), boxes=boxes)
    found = USUAL.apply(replace(found, regions=regions), lambda prediction, _: prediction)
    guarded = GuardedPrediction("", [], found.probabilities, count=found.count, predictions=[found])
    return grader.to_grade(guarded)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--points", type=Path)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--heads", type=int, default=0)
    given = parser.parse_args()
    cache = tempfile.TemporaryDirectory()
    loaded = Grader.load(given.bundle, device="cpu", cache=cache.name)
    if given.points:
        score_points(loaded, given.points)
    if given.photos:
        score_photos(loaded, given.photos)
    score_heads(loaded, given.heads)
