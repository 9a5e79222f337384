"""Makes the fixtures of one release, as README.md describes."""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pyarrow.parquet as pq
import timm
import torch
import yaml
import zarr
from PIL import Image
from pinned import HERE, V1, fingerprint, read_csv
from safetensors import safe_open
from safetensors.torch import save_file

RECIPE = Path(__file__).resolve().parent / "recipe"
WORK = Path("/tmp/study")  # Some files record their folder, so its name tells nothing.
RESULTS = Path("results/tiny")
GRADES = ["Mild", "Moderate", "Severe", "Very severe"]
KINDS = ["global", "count_rule", "count_trees", "lens_grf", "cg_haf", "ordinal"]
INPUTS = [
    "photos",
    "crops",
    "encoders",
    "splits",
    "labels.csv",
    "*boxes.csv",
    "study.yaml",
    "tiny-yolo.yaml",
]
ENCODERS = {
    "vit": {"img_size": 64, "patch_size": 8, "embed_dim": 16, "depth": 2},
    "resnet": {"stem_width": 8, "channels": [8, 8, 8, 16]},
}
STORED = [
    "audit/clinic/leaks.json",
    "audit/clinic/masks/afss.parquet",
    "audit/clinic/quality.parquet",
    "audit/duplicates.parquet",
    "boxes/clinic/raters.parquet",
    "boxes/clinic/yolo/0.parquet",
    "cohorts/clinic/intake.json",
    "cohorts/clinic/labels.parquet",
    "cohorts/clinic/photos.parquet",
    "cohorts/clinic/splits.parquet",
    "detectors/clinic/yolo/0/detector.json",
    "features/clinic/density/density/0.zarr",
    "features/clinic/faces/face/afss.zarr",
    "features/clinic/lesions/lens_grf/0.zarr",
    "features/clinic/masks/afss.zarr",
    "features/clinic/sketches.zarr",
    "features/clinic/tokens/dense.zarr",
    "guards/clinic/guards.json",
    "guards/clinic/predictions.parquet",
    "registration/clinic/fits.json",
    "runs/global/0/anchors.zarr",
    "runs/global/0/global.safetensors",
    "statistics/clinic/detectors/yolo/0.json",
    "statistics/clinic/models.json",
    *(f"runs/{kind}/0/predictions.parquet" for kind in KINDS),
]
STORED_WITH_CACHE = [
    "boxes/clinic/density/0.parquet",
    "boxes/clinic/raters.parquet",
    "cohorts/clinic/intake.json",
    "cohorts/clinic/labels.parquet",
    "cohorts/clinic/photos.parquet",
    "cohorts/clinic/splits.parquet",
    "runs/ordinal/0/predictions.parquet",
]
STEADY = 0.005  # the most that a chosen photo's probabilities move under faint noise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the code that writes the fixtures")
    parser.add_argument("out", type=Path, help="a new folder, such as tests/released/v2")
    parser.add_argument("--bundles-only", action="store_true")
    parser.add_argument("--cache-only", action="store_true", help="with the tables beside it")
    given = parser.parse_args()
    checkout, out = given.checkout.resolve(), given.out.resolve()
    if out.exists() or WORK.exists():
        parser.error(f"{out} and {WORK} must not exist yet.")
    enter(checkout)
    if given.cache_only:
        pin_cache(checkout, out)
    else:
        make_inputs(checkout)
        snakemake(checkout, "bundles" if given.bundles_only else "report")
        if not given.bundles_only:
            pin_study(out)
            pin_config(checkout, out / "config")
        pin_bundles(checkout, out)
    shutil.rmtree(WORK)


def enter(checkout):
    # Ultralytics notes in each checkpoint the Git repository that it lies in. A copy lies in none.
    shutil.copytree(Path(find_spec("ultralytics").origin).parent, WORK / "lib/ultralytics")
    paths = [str(checkout / "src"), str(WORK / "lib")]
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    sys.path[:0] = paths
    shutil.copytree(RECIPE, WORK, dirs_exist_ok=True)
    os.chdir(WORK)


def make_inputs(checkout):
    drawn, rows = draw(checkout, "cohort", subjects=64, duplicates=0, seed=1)
    # A photo adds 150 kB to the cache, so each subject keeps one view. One gets a near-duplicate.
    rows = [*rows[::2], rows[0] | {"image": "copy.jpg", "subject": "copy"}]
    Image.open(drawn / "photos" / rows[0]["image"]).save(drawn / "photos/copy.jpg", quality=80)
    copy((drawn / "boxes" / rows[0]["image"]).with_suffix(".xml"), drawn / "boxes/copy.xml")
    columns = ["image", "grade", "count", "subject", "view", "skin_tone"]
    write_csv("labels.csv", columns, [[row[name] for name in columns] for row in rows])
    corners = ["xmin", "ymin", "xmax", "ymax"]
    boxes = []
    for photo in (row["image"] for row in rows):
        copy(drawn / "photos" / photo, Path("photos", photo))
        file = (drawn / "boxes" / photo).with_suffix(".xml")
        lesions = ElementTree.parse(file).findall("object/bndbox")
        found = [[int(box.findtext(n)) - n.endswith("min") for n in corners] for box in lesions]
        boxes += [[photo, *box] for box in found or [[""] * 4]]
    write_csv("boxes.csv", ["image", *corners], boxes)

    cropped = rows[0]["image"]
    Path("crops").mkdir()
    Image.open(f"photos/{cropped}").crop((16, 16, 200, 240)).save(f"crops/{cropped}", quality=92)
    write_csv("crop_boxes.csv", ["image", *corners], [[cropped, 80, 100, 90, 110]])

    for name, arguments in ENCODERS.items():
        torch.manual_seed(0)
        model = timm.create_model(f"test_{name}", num_classes=0, **arguments)
        for weight in model.parameters():
            if weight.ndim == 2:  # With timm's small start, a ViT sees every photo alike.
                torch.nn.init.kaiming_normal_(weight)
        config = {"architecture": f"test_{name}", "model_args": arguments}
        write_json(
            Path(f"encoders/{name}/config.json"), config | {"mean": [0.5] * 3, "std": [0.25] * 3}
        )
        save_file(model.state_dict(), f"encoders/{name}/model.safetensors")


def draw(checkout, name, **drawing):
    """A folder of drawn photos, and the labels of those whose skin tone tells their grade.

    Untrained encoders see little else. Without that tie, every model would answer near 25% for
    every photo, and a fault in reading it would not show.
    """
    config = {"study": name, "cohorts": {"demo": {"drawing": {"size": 256, **drawing}}}}
    write_json(Path("draw.json"), config)
    folder = Path(f"results/{name}/cohorts/demo/drawn")
    snakemake(checkout, folder, configs=["draw.json"])
    rows = read_csv(folder / "labels.csv")
    return folder, [r for r in rows if r["grade"] == GRADES[(10 - int(r["skin_tone"])) * 4 // 10]]


def pin_study(out):
    for path in (path for pattern in INPUTS for path in Path().glob(pattern)):
        copy(path, out / "study" / path)
    shutil.copytree("results/cache", out / "cache", ignore=shutil.ignore_patterns("lock"))
    pin_results(STORED, out)
    grades = [[n % 4, (n + n // 9) % 4, n // 3] for n in range(12)]
    write_csv("comparison.csv", ["truth", "first", "second"], grades)
    copy(Path("comparison.csv"), out / "comparison.csv")
    options = ["--truth", "truth", "--scale", "hayashi", "--resamples", "100", "--json"]
    (out / "comparison.json").write_text(acnegrade("compare", "comparison.csv", *options))


def pin_cache(checkout, out):
    """Run one model on the first release's cohort and one 16-bit photo, and grade two photos."""
    shutil.copytree(V1 / "study", WORK, dirs_exist_ok=True)
    small = cv2.resize(cv2.imread(str(V1 / "new/3.jpg")), (64, 64), interpolation=cv2.INTER_AREA)
    cv2.imwrite("photos/deep.png", small.astype(np.uint16) * 16)
    copy(Path("photos/deep.png"), out / "deep.png")
    with Path("labels.csv").open("a") as file:
        file.write("deep.png,Very severe,60,deep,left,1\n")
    boxes = [
        [*row.values(), ["papule", "comedone"][n % 2]]
        for n, row in enumerate(read_csv(Path("boxes.csv")))
    ]
    write_csv("boxes.csv", ["image", "xmin", "ymin", "xmax", "ymax", "label"], boxes)
    snakemake(checkout, "train", configs=["study.yaml", "cache_only.yaml"])
    pin_results(STORED_WITH_CACHE, out)

    # The second photo is graded as the grading-only install does it, without PyArrow.
    for number, missing in enumerate([[], ["pyarrow"]]):
        copy(V1 / f"new/{number}.jpg", Path(f"new{number}/{number}.jpg"))
        write_csv("visits.csv", ["image", "subject"], [[f"{number}.jpg", f"P{number}"]])
        options = ["--table", "visits.csv", "--out", f"graded{number}", "--cache", "results/cache"]
        acnegrade("grade", HERE / "v2/exports/ordinal", f"new{number}", *options, without=missing)
    left_out = shutil.ignore_patterns("lock", "landmarks")  # these take 110 kB for each photo
    shutil.copytree("results/cache", out / "cache", ignore=left_out)


def pin_results(names, out):
    for name in names:
        copy(RESULTS / name, out / "results" / name)
    stores = [name for name in names if not name.endswith(".json")]
    write_json(out / "results.json", {name: contents(RESULTS / name) for name in stores})


def contents(path):
    """A store's stamp and a fingerprint of each part, as read without acnegrade."""
    if path.suffix == ".parquet":
        table = pq.read_table(path)
        facts, parts = json.loads(table.schema.metadata[b"acnegrade"]), table.to_pydict()
    elif path.suffix == ".zarr":
        group = zarr.open_group(path, mode="r")
        facts, parts = group.attrs.asdict(), {name: array[:] for name, array in group.arrays()}
    else:
        with safe_open(path, "np") as file:
            facts = json.loads(file.metadata()["acnegrade"])
            parts = {name: file.get_tensor(name) for name in list(file.keys())}
    return {"facts": facts, "parts": {name: fingerprint(parts[name]) for name in sorted(parts)}}


def pin_config(checkout, out):
    sys.path.insert(0, str(checkout / "tests"))
    from helpers import SHIPPED, config_with, merge

    written = merge(SHIPPED, yaml.safe_load(Path("every_key.yaml").read_text()))
    write_json(out / "resolved.json", config_with(**written).model_dump(mode="json"))
    (out / "config.yaml").write_text(
        yaml.safe_dump(json.loads(json.dumps(written)), sort_keys=False)
    )


def pin_bundles(checkout, out):
    bundles = out / "bundles"
    for kind in KINDS:
        copy(RESULTS / "bundles" / kind, bundles / kind)
    changes = {
        "study": "folds",
        "run": ["lens_grf_density"],
        "cohorts": {"clinic": {"folds": [0, 1]}},
    }
    write_json(Path("folds.json"), changes | {"statistics": {"comparisons": None}})
    snakemake(checkout, "bundles", configs=["study.yaml", "folds.json"])
    copy(Path("results/folds/bundles/lens_grf_density"), bundles / "two_folds")
    acnegrade(
        *("recalibrate", bundles / "ordinal", "labels.csv"),
        *("--photos", "photos", "--out", bundles / "recalibrated"),
    )

    from acnegrade import Grader

    graders = {path.name: Grader.load(path, device="cpu") for path in sorted(bundles.glob("*/"))}
    drawn, rows = draw(checkout, "new", subjects=100, duplicates=0, seed=2)
    visits = []
    for grade, name in enumerate(GRADES):
        its_photos = (drawn / "photos" / row["image"] for row in rows if row["grade"] == name)
        photo = next(path for path in its_photos if is_steady(path, graders.values()))
        copy(photo, Path(f"new/{grade}.jpg"))
        visits.append([f"{grade}.jpg", "a", 1 + grade // 2, ["left", "right"][grade % 2]])
    Image.new("RGB", (256, 256), (9, 7, 6)).save("new/dark.png")
    Path("new/broken.jpg").write_text("This is not a photo.\n")
    write_csv(out / "visits.csv", ["image", "subject", "visit", "view"], visits)
    copy(Path("new"), out / "new")

    for name, grader in graders.items():
        graded, table = out / "grades" / name, ["--table", out / "visits.csv"] * (name == "ordinal")
        acnegrade(
            "grade", bundles / name, "new", "--out", graded, "--cache", out / "grade_cache", *table
        )
        write_json(graded / "grades.json", [asdict(each) for each in grader.grade("new")])


def is_steady(photo, graders):
    """Whether every answer survives noise that is far above a processor's rounding."""
    pixels, rng = np.asarray(Image.open(photo)), np.random.default_rng(0)
    twins = [Path(f"twin{n}.png") for n in range(3)]
    for twin in twins:
        Image.fromarray(pixels ^ (rng.random(pixels.shape) < 0.002)).save(twin)
    for grader in graders:
        first, *others = grader.grade([photo, *twins])
        if first.grade is None or not all(agree(first, other) for other in others):
            return False
    return True


def agree(first, other):
    exact = ("status", "grade", "count", "plausible", "flags", "route")
    return all(getattr(first, name) == getattr(other, name) for name in exact) and all(
        abs(value - other.probabilities[name]) < STEADY
        for name, value in first.probabilities.items()
    )


def snakemake(checkout, target, configs=("study.yaml",)):
    command = [sys.executable, "-m", "snakemake", target, "--cores", "1", "--quiet", "rules"]
    subprocess.run(
        [*command, "--snakefile", checkout / "Snakefile", "--configfile", *configs], check=True
    )


def acnegrade(*arguments, without=()):
    hide = f"import runpy, sys; sys.modules.update(dict.fromkeys({list(without)}))"
    start = f"{hide}; runpy.run_module('acnegrade', run_name='__main__')"
    command = [sys.executable, "-c", start, *arguments]
    process = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    assert process.returncode in (0, 3), command  # 3 means that some photo got no grade.
    return process.stdout


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns(".*"))
    else:
        shutil.copyfile(source, target)


def write_json(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(values, indent=1) + "\n")


def write_csv(path, header, rows):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


if __name__ == "__main__":
    main()
