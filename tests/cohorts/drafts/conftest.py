import pytest
import yaml
from typer.testing import CliRunner

from acnegrade.boxes import Boxes
from acnegrade.cli.app import app
from acnegrade.cohorts.scan import scan
from acnegrade.store.tables import write_boxes, write_table
from clinic import Clinic

PHOTOS = [f"{person}/left.png" for person in ("ann", "bo", "cy", "di", "ed", "flo", "zoë")]
CLEAR, TESTED = "flo/left.png", "zoë/left.png"
FOUND = Boxes.of([[10.2, 5.7, 20.1, 14.9, 0.9], [50, 30, 66, 47, 0.8]], ["papule & co", None])


class Studied(Clinic):
    """A clinic with the results of a run. Its model found two lesions on all photos but one."""

    def __init__(self, folder):
        super().__init__(folder, PHOTOS)
        self.write("labels.csv", "image,grade\n" + "".join(f"{p},Mild\n" for p in PHOTOS))
        self.results = folder / "results/own"
        tables, boxes = self.results / "cohorts/own", self.results / "boxes/own"
        scan(folder / "photos", folder / "cache").write(tables / "photos.parquet")
        write_table(tables / "labels.parquet", "labels", [{"photo": p, "grade": 0} for p in PHOTOS])
        rows = [
            {"photo": p, "fold": 0, "split": "test" if p == TESTED else "train", "group": p}
            for p in PHOTOS
        ]
        write_table(tables / "splits.parquet", "splits", rows)
        write_boxes(boxes / "raters.parquet", {}, None)
        found = dict.fromkeys(PHOTOS, FOUND) | {CLEAR: Boxes.of()}
        write_boxes(boxes / "density/0.parquet", {"density": found}, "density", learnt="grades")

    def draft(self, *arguments, **cohort):
        cohort = {"folder": "photos", "table": "labels.csv", **cohort}
        self.write("study.yaml", yaml.safe_dump({"data": ".", "cohorts": {"own": cohort}}))
        return CliRunner().invoke(app, ["draft", *map(str, arguments)], catch_exceptions=False)

    def round(self, number=1):
        return self.results / f"drafts/own/round-{number}"


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Studied(tmp_path)
