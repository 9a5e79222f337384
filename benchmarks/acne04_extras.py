"""Turns ACNE04's companion data into two cohorts, and writes the config that names them.

    python benchmarks/acne04_extras.py --data ACNE04 --unaltered NAMES.txt --reframed FOLDER \
        --doctors FOLDER --second-rater FILE.json --out extras

`raters` is ACNE04 itself, with the doctors' grades and both raters' boxes. `reframed` is other
crops of some of its photos, each named after its original.
"""

import argparse
import json
from pathlib import Path

import yaml

from acnegrade.text import write_csv

GRADES = ("Mild", "Moderate", "Severe", "Very severe")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name in ("data", "unaltered", "reframed", "doctors", "second-rater", "out"):
        parser.add_argument(f"--{name}", type=lambda text: Path(text).absolute(), required=True)
    given = parser.parse_args()
    photos, out = given.data / "Classification/JPEGImages", given.out
    official = {
        name: [GRADES[int(grade)], count]
        for part in ("trainval", "test")
        for name, grade, count in words(photos.parent / f"NNEW_{part}_0.txt")
    }
    doctors = {
        path.stem: {name: GRADES["ABCD".index(letter)] for _, name, letter in words(path)}
        for path in sorted(given.doctors.glob("*.txt"))
    }
    rows = [
        [name, *labels, *(grades.get(name) for grades in doctors.values())]
        for name, labels in official.items()
        if (photos / name).exists()
    ]
    write_csv(out / "raters.csv", ["image", "grade", "count", *doctors], rows)
    crops = [
        [name, *labels] for name, labels in official.items() if (given.reframed / name).exists()
    ]
    write_csv(out / "reframed.csv", ["image", "grade", "count"], crops)

    # The second rater drew on the originals, so the circles fit only photos that were not altered.
    second, unaltered = (
        json.loads(given.second_rater.read_text()),
        {name for (name,) in words(given.unaltered)},
    )
    second["images"] = [image for image in second["images"] if image["file_name"] in unaltered]
    kept = {image["id"] for image in second["images"]}
    second["annotations"] = [mark for mark in second["annotations"] if mark["image_id"] in kept]
    (out / "second_rater.json").write_text(json.dumps(second))

    raters = {name: {"grade": name} for name in doctors}
    raters["first"] = {"boxes": str(given.data / "Detection/VOC2007/Annotations")}
    raters["second"] = {"boxes": str(out / "second_rater.json")}
    cohorts = {
        "acne04": {"transfer_to": ["reframed", "raters"]},
        "reframed": {"folder": str(given.reframed), "table": str(out / "reframed.csv")},
        "raters": {
            "folder": str(photos),
            "table": str(out / "raters.csv"),
            "raters": raters,
            "rescale_boxes": True,
            "skip_bad_boxes": True,
            "adapt_criterion": True,
        },
    }
    (out / "extras.yaml").write_text(yaml.safe_dump({"data": str(given.data), "cohorts": cohorts}))


def words(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines() if line.strip()]


if __name__ == "__main__":
    main()
