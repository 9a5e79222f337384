"""A clinic that grades visits on a scale with no count limits, and draws no boxes."""

import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from acnegrade import Grader
from acnegrade.cli.app import app
from acnegrade.inference.bundle import Bundle
from acnegrade.store.arrays import Arrays
from acnegrade.store.tables import read_table

IGA = {"Mild": "Almost clear", "Moderate": "Mild", "Severe": "Moderate", "Very severe": "Severe"}
CLINIC = {"boxes": None, "scale": "iga", "grade_is_of": "visit"}


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_grades_of_visits_lead_to_a_report_and_a_bundle_that_never_speak_of_counts(fresh):
    # The grade stands on a visit's first row, and the last visit lacks a view.
    rows = [row for row in fresh.rows() if row["subject"] < "s014"][:-1]
    for row in rows:
        row.update(grade=IGA[row["grade"]] if row["view"] == "left" else "", count="")
    fresh.write_rows(rows)
    on_map = {"boxes": "density", "confidence": 0, "seeds": [0]}
    fresh.configure(
        run=["best", "lens_grf", "cg_haf"],
        models={"lens_grf": on_map, "cg_haf": on_map},
        cohorts={"clinic": CLINIC},
        learning_curve={"report": True, "photos": [10]},
        defaults={"encoder": {"precision": "auto"}},
    )
    assert "test visits" in fresh.run().output
    before = {model: fresh.predictions(model) for model in fresh.config["run"]}
    assert {row["count"] for its in before.values() for row in its} == {None}
    report = (fresh.results / "report.html").read_text(encoding="utf-8")
    assert "is a severity score and not a number of lesions" in report
    assert "copied to each view: lens_grf, cg_haf." in report

    curve = json.loads(
        (fresh.results / "learning_curve/clinic/curve/learning_curve.json").read_text()
    )
    scores = json.loads((fresh.results / "statistics/clinic/models.json").read_text())["test"]
    few, everything = curve["points"]
    assert (few["photos"], everything["photos"]) == (10, sum(r["split"] != "test" for r in rows))
    accuracy = scores["models"]["best"]["metrics"]["accuracy"]
    assert everything["accuracy"].items() <= accuracy.items()
    assert "How many labels are enough" in report

    tested = {row["photo"]: row for row in before["best"] if row["split"] == "test"}
    tried = read_table(fresh.results / "guards/clinic/predictions.parquet", "predictions")
    by_bundle = {row["photo"]: row["probabilities"] for row in tried if row["model"] == "best"}
    expected = [tested[photo]["probabilities"] for photo in tested]
    np.testing.assert_allclose([by_bundle[photo] for photo in tested], expected, atol=1e-6)

    bundle, out = fresh.results / "bundles/best", fresh.folder / "graded"
    [recipe, *_] = Arrays(next(fresh.results.rglob("dense.zarr")), "tokens").facts["recipe"]
    assert Bundle.open(bundle).config.precisions == {recipe["precision"]} != {"auto"}
    views = [row for row in rows if row["image"] in tested][:2]
    photos = [str(fresh.data / "photos" / row["image"]) for row in views]
    table = fresh.folder / "visit.csv"
    table.write_text("image,subject\n" + "".join(f"{row['image']},a\n" for row in views))
    options = ["--table", str(table), "--out", str(out), "--review"]
    assert CliRunner().invoke(app, ["grade", str(bundle), *photos, *options]).exit_code == 0
    [visit] = rows_of(out / "visits.csv")
    guarded = next(
        r["guarded"] for r in tried if (r["model"], r["photo"]) == ("best", views[0]["image"])
    )
    assert [float(visit[n]) for n in visit if n[:2] == "p_"] == pytest.approx(guarded, abs=1e-4)
    assert [row["count"] for row in (visit, *rows_of(out / "grades.csv"))] == [""] * 3
    page = (out / "review/index.html").read_text(encoding="utf-8")
    assert "Evidence for the grade" in page
    assert page.count('"lesions": null') == len(photos)
    [grade] = Grader.load(bundle).grade(photos[0])
    assert (grade.count, grade.score) == (
        None,
        pytest.approx(tested[views[0]["image"]]["score"], 1e-3),
    )

    for row in rows:
        if row["split"] == "test" and row["grade"]:
            row["grade"] = "Clear"
    fresh.write_rows(rows)
    run = fresh.run("train")
    assert "detector" in run.jobs
    assert "tokens" not in run.jobs
    assert {model: fresh.predictions(model) for model in before} == before


def test_one_grade_stops_the_run_before_any_encoder(fresh):
    fresh.write_rows([{**row, "grade": "Mild", "count": ""} for row in fresh.rows()])
    fresh.configure(run=None, cohorts={"clinic": {"boxes": None}}, audit={"near_duplicates": True})
    run = fresh.attempt()
    assert "has only one grade to learn from, Mild." in run.output
    assert run.status
    assert not run.jobs & {"thumbnails", "tokens", "faces"}
