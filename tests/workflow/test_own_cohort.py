"""A newcomer's path, and the cohorts that newcomers have."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import yaml

import forkserver
from acnegrade.cohorts.demo import draw_cohort
from helpers import DEFAULTS, ROOT, changed
from project import TINY


def test_the_how_to_leads_from_a_spreadsheet_to_a_report(fresh):
    page = (ROOT / "docs/own-cohort.md").read_text(encoding="utf-8").partition("\n## Next")[0]
    start, run_it = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    shutil.copytree(fresh.data / "photos", fresh.folder / "clinic/photos")
    book = openpyxl.Workbook()
    book.active.append(["File", "Grade", "Patient ID"])
    for row in fresh.rows():
        book.active.append([row["image"], row["grade"], row["subject"]])
    book.save(fresh.folder / "clinic/grades.xlsx")

    def follow(script):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        run = subprocess.run(
            ["bash", "-ec", script],
            cwd=fresh.folder,
            env=os.environ | forkserver.environment() | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert run.returncode == 0, run.stdout
        return run.stdout

    assert "30 photos listed, no problems." in follow(start)
    # The settings that it wrote, with networks that are small enough for a test.
    small = {"encoders": TINY["encoders"], "detectors": {"density": TINY["detectors"]["density"]}}
    study = fresh.folder / "my-study"
    for weights in fresh.folder.glob("*.safetensors"):
        shutil.copy(weights, study)
    with (study / "study.yaml").open("a") as file:
        yaml.safe_dump({**small, "defaults": {"model": {"seeds": [0]}}}, file)
    printed = follow(run_it)
    jobs = re.findall(r"^\[(\d+)/(\d+)\] \w+", printed, re.MULTILINE)
    assert jobs == [(str(number + 1), str(len(jobs))) for number in range(len(jobs))] != []
    assert len(printed.splitlines()) < len(jobs) + 60
    [log] = study.glob(".snakemake/log/*.log")
    assert log.read_text().count("jobid:") > len(jobs)
    assert "my-study: 16 test visits" in printed  # a patient's two cheeks never differ in grade
    assert "identical photos whose labels differ: 1." in printed
    assert "more than one split" not in printed
    assert (study / "results/my-study/report.html").exists()
    with (study / "splits/my-study.csv").open() as file:
        folds = {row["image"]: row["test_fold"] for row in csv.DictReader(file)}
    assert set(folds.values()) == set("01234")
    assert folds["s000_left.jpg"] == folds["s000_right.jpg"] == folds["s014_left.jpg"]
    assert "Nothing to be done" in follow(run_it)


def test_few_boxes_are_pooled_with_another_cohorts_and_no_boxes_borrow_its_detector(fresh):
    drawing = changed(DEFAULTS.cohorts["demo"].drawing, subjects=2, duplicates=0, size=320, seed=5)
    draw_cohort(drawing, fresh.data / "public")
    for path in sorted((fresh.data / "boxes").iterdir())[2:]:
        path.unlink()
    fresh.write_rows([{**row, "count": ""} for row in fresh.rows()])
    quick = {**TINY["detectors"]["yolo"], "image_size": 128, "training": {"tile": 64, "epochs": 1}}
    public = {key: f"public/{path}" for key, path in TINY["cohorts"]["clinic"].items()}
    fresh.configure(
        run=["lens_grf", "lens_grf_density", "best"],
        cohorts={"public": public},
        detectors={
            "yolo": {**quick, "cohorts": ["clinic", "public"]},
            "density": {"cohorts": ["clinic", "public"]},
        },
        defaults={"model": {"seeds": [0]}},
    )

    def held_out(model):
        return sum(row["split"] != "train" for row in fresh.predictions(model))

    def learnt_from(fold):
        origin = fresh.results / f"detectors/clinic/yolo/{fold}/detector.json"
        return json.loads(origin.read_text())["photos"]

    fresh.run("train")
    assert learnt_from(0) == 2 + 4
    assert {held_out(model) for model in fresh.config["run"]} == {13}

    fresh.configure(
        run=["count_rule", "best"],
        cohorts={"clinic": {"boxes": None, "lesion_size": 14}},
        detectors={
            "yolo": {"cohorts": ["public"], "lesion_pixels": 7},
            "density": {"cohorts": ["public"]},
        },
    )
    assert "count_rule" in fresh.run().output
    assert learnt_from("all") == 4
    assert held_out("best") == 13
