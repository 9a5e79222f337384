"""Whether a bundle's counts follow the skin of people from elsewhere. The grafts are synthetic.

python benchmarks/skin.py BUNDLE STUDY PORTRAITS DIARY

BUNDLE is fold 0 of a STUDY on ACNE04, whose test photos give the grafts. PORTRAITS is the Face
Research Lab London Set, with photos/, turned/ and people.csv. DIARY has photos/ and scores.csv.
"""

import csv
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from scipy.stats import spearmanr

from acnegrade import Grader
from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import DecodedPhoto, read_photos
from acnegrade.features.grafts import cut_grafts, paste_grafts, smooth_places
from acnegrade.methods.prediction import Prediction
from acnegrade.store.tables import read_boxes, read_splits

GRAFTS = 15
BEARDED = {  # model-labelled. The first were in view while the drawn stubble was designed.
    "seen": ("004", "017", "041", "070", "105", "131"),
    "other": ("008", "036", "092", "103", "119", "123", "125", "132", "140"),
}


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read(path: Path) -> np.ndarray:
    return np.asarray(ImageOps.exif_transpose(Image.open(path)))


def predict(pixels: np.ndarray) -> Prediction:
    return grader.folds[0].predict([DecodedPhoto.from_image(Image.fromarray(pixels), "")], {})[0]


def own_box_share(pairs: Iterable[tuple[Boxes, Boxes]]) -> float:
    """Take each photo's strongest peaks, up to as many as it has boxes. Each claims one box."""
    hits = []
    for found, true in pairs:
        for centre in found.ranked().centres[: len(true)]:
            near = np.argsort(np.linalg.norm(true.centres - centre, axis=1))
            holding = [n for n in near if true[n : n + 1].contain(centre[None])[0]]
            hits.append(bool(holding))
            true = true[~np.isin(np.arange(len(true)), holding[:1])]
    return float(np.mean(hits))


def uptake(paths: Iterable[Path]) -> float:
    gained = added = 0
    for path in paths:
        pixels = read(path)
        plain = predict(pixels)
        left, top, right, bottom = plain.frame.window.within(*pixels.shape[1::-1])
        chosen = [sources[n] for n in rng.integers(len(sources), size=GRAFTS)]
        sizes = np.array([size for _, size in chosen]) * plain.frame.window.width
        grafted = pixels.copy()
        face = grafted[top:bottom, left:right]
        places = smooth_places(face, sizes, Boxes.of(), rng)
        face[:] = paste_grafts(face, [graft for graft, _ in chosen[: len(places)]], places)
        gained, added = gained + predict(grafted).count - plain.count, added + len(places)
    return gained / added


if __name__ == "__main__":
    bundle, study, portraits, diary = map(Path, sys.argv[1:])
    grader, rng = Grader.load(bundle), np.random.default_rng(0)
    drawn = read_boxes(study / "boxes/acne04/raters.parquet")
    splits = read_splits(study / "cohorts/acne04/splits.parquet", 0)
    tested = [
        p for p in read_photos(study / "cohorts/acne04/photos.parquet") if splits[p.photo] == "test"
    ]
    detector = next((study / "boxes/acne04").glob("*/"))
    found = read_boxes(detector / "0.parquet")
    share = own_box_share((found[p.photo], drawn[p.photo]) for p in tested)
    print(f"Peaks in a box of their own: {share:.0%}")
    sources = []
    for photo in tested:
        grafts = cut_grafts(np.asarray(photo.image()), drawn[photo.photo])
        sources += zip(grafts, drawn[photo.photo].sizes / photo.width, strict=True)
    people = rows(portraits / "people.csv")
    for name, step in (("white", 3), ("black", 1)):
        chosen = [portraits / "photos" / row["image"] for row in people if row["ethnicity"] == name]
        print(f"Grafts counted on {name} sitters: {uptake(chosen[::step]):.2f}")
    for name, sitters in BEARDED.items():
        paths = [path for n in sitters for path in sorted(portraits.glob(f"*/{n}_neutral*"))]
        counts = [predict(read(path)).count for path in paths]
        print(f"Lesions on {name} bearded sitters: {np.mean(counts):.1f}, at most {max(counts)}")
    scores = rows(diary / "scores.csv")
    for person in "123":
        own = [row for row in scores if row["Id"] == person]
        paths = [diary / "photos" / row["Image Id(Id-Timestamp)"] for row in own]
        sums = [predict(read(path)).score for path in paths]
        rated = [np.mean([float(row[f"scores_{rater}"]) for rater in "abcde"]) for row in own]
        print(f"Rank correlation for person {person} of the diary: {spearmanr(sums, rated)[0]:.2f}")
