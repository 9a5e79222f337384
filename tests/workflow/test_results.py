import csv
import html
import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import accuracy_score

from acnegrade import Grader
from acnegrade.store.tables import read_boxes, read_typed_counts
from helpers import HAYASHI
from project import CONTENTS, HEAD, TINY


def test_the_run_ends_with_the_headline_table_and_the_reports_path(first):
    truth = {row["image"]: HAYASHI.grades.index(row["grade"]) for row in first.rows}
    rows = [row for row in first.predictions["count_rule"] if row["split"] == "test"]
    rows = [row for row in rows if row["photo"] != "s014_left.jpg"]  # a copy of a training photo
    accuracy = accuracy_score([truth[row["photo"]] for row in rows], [r["grade"] for r in rows])
    statistics = json.loads(first.statistics)["test"]
    assert statistics["models"]["count_rule"]["metrics"]["accuracy"]["value"] == pytest.approx(
        accuracy
    )
    ending = first.run.output.rpartition("not leaked, with 95% intervals")[2].splitlines()
    assert not any("job" in line.lower() for line in ending)
    assert any(line.split()[:2] == ["count_rule", f"{100 * accuracy:.1f}"] for line in ending)
    assert ending[-1] == f"Report: {first.project.results / 'report.html'}"
    after_the_last_job = first.run.output.rpartition("rule write_report")[2]
    assert after_the_last_job.count("results/tiny/") < 25


def test_an_oracle_is_marked_wherever_it_appears(first):
    assert "lens_grf_oracle (privileged)" in first.run.output
    tables = (
        path.read_text(encoding="utf-8") for path in first.results.glob("report/tables/*.csv")
    )
    for text in (first.report.partition("All settings")[0], "".join(tables)):
        assert text.count("lens_grf_oracle") == text.count("lens_grf_oracle (privileged)") > 0
    assert all("privileged" in row["flags"] for row in first.predictions["lens_grf_oracle"])
    assert not any("privileged" in row["flags"] for row in first.predictions["lens_grf"])


def test_the_report_shows_the_planted_duplicates_and_no_synthetic_banner(first):
    assert "identical photos that lie in more than one split: 1." in first.report
    assert "identical photos whose labels differ: 1." in first.report
    assert "Synthetic data" not in first.report
    assert "for a photo of half a face" in first.report


def test_given_splits_are_scored_without_their_leaked_photo(first):
    truth = {row["image"]: HAYASHI.grades.index(row["grade"]) for row in first.rows}
    rows = [row for row in first.predictions["count_rule"] if row["split"] == "test"]
    right = [row["grade"] == truth[row["photo"]] for row in rows if "s014" not in row["photo"]]
    clean, everything = (json.loads(first.statistics)[part] for part in ("test", "with_leaked"))
    assert clean["photos"] == len(right) == len(rows) - 1 == everything["photos"] - 1
    assert clean["models"]["count_rule"]["metrics"]["accuracy"]["value"] == np.mean(right)
    assert "Left out as leaked" in first.report.partition('class="fold"')[0]
    guards = json.loads((first.results / "guards/clinic/guards.json").read_text())
    assert guards["models"]["count_rule"]["none"]["photos"] == len(right)


def test_the_audit_prints_its_findings_and_names_ignored_columns(fresh):
    fresh.write_rows([{"Case": row.pop("subject"), **row} for row in fresh.rows()])
    printed = fresh.run("audit").output
    assert "Fold 0: 17 training, 4 validation and 9 test photos." in printed
    assert "identical photos that lie in more than one split: 1." in printed
    assert "one of the columns Case, skin_tone tells who is shown" in printed
    assert "Validation photos: only 4." in printed


def test_the_report_warns_of_a_detector_that_finds_nothing(first, fresh):
    untrained = first.results / "weights/detectors/yolo/model.pt"
    fresh.configure(run=["count_rule"])
    fresh.bring_detector(untrained)
    fresh.run()
    assert "yolo finds almost no" in (fresh.results / "report.html").read_text(encoding="utf-8")
    assert "yolo finds almost no" not in first.report


def test_the_demo_says_that_it_is_synthetic_and_shows_what_was_planted(fresh):
    fresh.config = {
        "study": "tiny",
        "run": ["global", "global.no_mask", "count_rule_oracle", "best"],
        "encoders": TINY["encoders"],
        "detectors": {"density": TINY["detectors"]["density"]},
        "defaults": {"model": {"seeds": [0], "global_head": HEAD}},
        "stress": {"report": True, "photos": 2},
        "grading": {"photos": "my data/photos", "table": "my data/labels.csv"},
        "registration": {"pictures": True},
        "cohorts": {
            "demo": {"drawing": {"subjects": 7, "size": 256}},
            "demo_external": {"drawing": {"subjects": 2, "size": 400}},
        },
    }
    assert "SYNTHETIC" in fresh.run("report", "grade", "fold_bundles").output
    page = (fresh.results / "report.html").read_text(encoding="utf-8")
    assert page.index("Synthetic data") < page.index("<h1>")
    assert all("synthetic" in row["flags"] for row in fresh.predictions("count_rule_oracle"))
    assert "Groups of altered copies that lie in more than one split: 2." in page
    assert "17 of the raters' 18 crops were placed" in html.unescape(page)
    tables = fresh.results / "report/tables"
    refused = fresh.results / "private/private_demo_external_refused_crops.csv"
    assert "c,x001_front.jpg,the crop is mirrored" in refused.read_text()
    fits = fresh.results / "registration/demo_external"
    assert len(list(fits.glob("pictures/*/*.jpg"))) == 18
    assert (fits / "common_cohort.csv").read_text().count("x000") == 2 * 3
    # Each rater drew the same lesions on a crop of their own, so on the photo their boxes meet.
    table = fresh.results / "boxes/demo_external/raters.parquet"
    a, b = (read_boxes(table, rater)["x001_left.jpg"] for rater in "ab")
    assert np.median(b.iou(a).max(axis=1)) > 0.8

    moved = json.loads((fresh.results / "transfer/demo/demo_external/models.json").read_text())
    assert (moved["test"]["photos"], moved["test"]["units"]) == (6, 2)
    oracles = moved["raters"]["oracles"]["models"]
    assert all(oracles[f"count_rule_oracle [{r}]"] == oracles[f"count rule [{r}]"] for r in "abc")
    assert (tables / "demo_stress.csv").read_text().count("\nglobal,") == 6
    assert "global.no_mask" in (tables / "demo_ablations_global.csv").read_text()
    assert {"Synthetic data." in path.read_text() for path in tables.glob("demo*.tex")} == {True}
    assert (fresh.results / "grades/global/visits.csv").read_text().count("\ns0") == 16
    assert (
        Grader.load(fresh.results / "fold_bundles/global/0")
        .grade(fresh.results / "cohorts/demo/drawn/photos/s003_left.jpg")[0]
        .flags[-1]
        == "synthetic"
    )
    check_lesion_types(fresh)


def check_lesion_types(project):
    """The demo's types reach the report, the tables of grades and Python alike."""
    types, results = ("inflammatory", "non_inflammatory"), project.results
    scored = (results / "report/tables/demo_lesion_types.csv").read_text()
    assert all(f"\nbest,{name}," in scored for name in types)
    assert len(list(results.glob("report/figures/demo_bland_altman_type_*.svg"))) == 2
    assert "\ns00" in (results / "private/private_demo_boxes_to_check.csv").read_text()
    assert (results / "report/tables/demo_to_demo_external_automatic_criterion.csv").exists()

    tested = next(row for row in project.predictions("best") if row["split"] == "test")
    grader = Grader.load(results / "bundles/best")
    [grade] = grader.grade(results / "cohorts/demo/drawn/photos" / tested["photo"])
    assert grade.typed_counts == read_typed_counts(tested)
    assert tuple(grade.typed_counts) == types

    for name in ("grades.csv", "visits.csv"):
        with (results / "grades/best" / name).open(encoding="utf-8-sig") as file:
            counted = [row for row in csv.DictReader(file) if row["count"]]
        assert counted
        assert all(sum(int(r[f"count_{t}"]) for t in types) == int(r["count"]) for r in counted)
    assert "count_inflammatory" not in (results / "grades/global/grades.csv").read_text()


def test_users_text_stays_text_in_the_report(fresh):
    grades = ["<b>Mild</b>", "=$1 & 5%_\\x$", "Severe", "Very severe"]
    rows = [{**row, "grade": grades[HAYASHI.grades.index(row["grade"])]} for row in fresh.rows()]
    fresh.write_rows([*rows, {**rows[0], "image": "<script>x.jpg"}])
    fresh.configure(
        run=["count_rule_oracle"],
        scales={"hayashi": {"grades": grades}},
        cohorts={"clinic": {"allow_missing_photos": True}},
    )
    fresh.run()
    page = (fresh.results / "report.html").read_text(encoding="utf-8")
    private = (fresh.results / "private/private.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;x.jpg" in private
    assert "&lt;b&gt;Mild" in page
    assert "<script>" not in page + private
    assert "<b>" not in page
    tables = fresh.results / "report/tables"
    assert ",'=$1 & 5%_" in (tables / "clinic_confusion.csv").read_text()
    assert r"=\$1 \& 5\%\_\textbackslash{}x\$" in (tables / "clinic_confusion.tex").read_text()


def test_acne04s_layout_runs_on_several_folds_with_a_brought_detector(first, fresh):
    lists = fresh.data / "Classification"
    shutil.copytree(fresh.data / "photos", lists / "JPEGImages")
    shutil.copytree(fresh.data / "boxes", fresh.data / "Detection/VOC2007/Annotations")
    lines = [
        f"{r['image']}  {HAYASHI.grades.index(r['grade'])}  {r['count']}" for r in fresh.rows()
    ]
    lines.append("absent.jpg  0  1")
    for fold in range(5):
        test = lines[fold::5]
        (lists / f"NNEW_test_{fold}.txt").write_text("\n".join(test))
        rest = (line for line in lines if line not in test)
        (lists / f"NNEW_trainval_{fold}.txt").write_text("\n".join(rest))
    (fresh.folder / "mine.pt").write_bytes(first.detector)
    cohort = {"layout": "acne04", "folds": [1, 3], "validation_share": 0.3}
    fresh.configure(
        run=["count_rule", "lens_grf"],
        cohorts={"acne04": {**cohort, "allow_missing_photos": True}},
        defaults={"model": {"cohort": "acne04", "seeds": [0]}},
    )
    fresh.bring_detector("mine.pt")

    run = fresh.run()

    assert "detector" not in run.jobs
    assert run.computed["detections"] == CONTENTS
    for fold in (1, 3):
        tested = {r["photo"] for r in fresh.predictions("lens_grf", fold) if r["split"] == "test"}
        assert tested == {line.split()[0] for line in lines[fold::5]}
    assert "acne04: 11 test photos that are not leaked" in run.output
    assert "all 12, with the leaked ones" in run.output
    page = (fresh.results / "report.html").read_text(encoding="utf-8")
    assert "absent, and left out: 1 of 31." in page
    assert "Choose settings by this table" not in page
    assert "Choose settings by this table" in first.report

    shutil.copy(first.results / "weights/detectors/yolo/model.pt", fresh.folder / "mine.pt")
    assert fresh.run("detections").computed == {"detections": CONTENTS}
