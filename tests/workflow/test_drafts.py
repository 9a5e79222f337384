"""The annotation loop, in a clinic that starts with grades alone."""

import json

from typer.testing import CliRunner

from acnegrade.cli.app import app
from acnegrade.store.tables import read_boxes, read_labels, read_learnt
from rater import label_studio_export, tasks_of


def test_the_next_run_learns_from_submitted_drafts_and_from_no_others(fresh, monkeypatch):
    monkeypatch.chdir(fresh.folder)
    fresh.write_rows(rows := [{**row, "count": ""} for row in fresh.rows()])
    fresh.configure(run=["best"], cohorts={"clinic": {"boxes": None}})
    fresh.run("detections")
    found = fresh.results / "boxes/clinic/density/0.parquet"
    assert read_learnt(found) == "grades"

    assert CliRunner().invoke(app, ["draft", "12"], catch_exceptions=False).exit_code == 0
    folder = fresh.results / "drafts/clinic/round-1"
    untouched, unfinished, *corrected = tasks = tasks_of(folder)
    assert tasks.keys().isdisjoint(row["image"] for row in rows if row["split"] == "test")
    edits = dict.fromkeys(corrected, lambda draft: draft[:2]) | {untouched: list}
    export = json.loads(label_studio_export(folder, edits))
    export[0]["annotations"][0]["last_action"] = "prediction"  # copied in bulk, and never opened
    (fresh.data / "round-1.json").write_text(json.dumps(export))
    fresh.configure(cohorts={"clinic": {"boxes": ["round-1.json"]}})

    assert "tokens" not in fresh.run().jobs
    assert read_learnt(found) == "boxes"
    boxes = read_boxes(fresh.results / "boxes/clinic/raters.parquet")
    labels = read_labels(fresh.results / "cohorts/clinic/labels.parquet")
    assert {len(boxes[photo]) for photo in corrected} == {2}
    for photo in (untouched, unfinished):
        assert (photo in boxes, labels[photo]["count"]) == (False, None)
    report = (fresh.results / "report.html").read_text(encoding="utf-8")
    assert "model-labelled and not used: 1." in report

    subject = labels[corrected[0]]["subject"]
    assert CliRunner().invoke(app, ["cache", "forget", subject, "--yes"]).exit_code == 0
    assert not folder.exists()
