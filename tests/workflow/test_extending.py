"""The examples of docs/extending.md, added to a copy of the code in which nothing else changes."""

import csv
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from acnegrade import Grader, UserError
from helpers import HAYASHI, ROOT

PAGE = (ROOT / "docs/extending.md").read_text(encoding="utf-8")


def test_a_new_folder_trains_bundles_grades_and_is_in_the_report(fresh):
    fresh.checkout = fresh.folder / "checkout"
    for name in ("src", "rules", "envs"):
        ignore = shutil.ignore_patterns("*.pyc.*")  # another process is writing these
        shutil.copytree(ROOT / name, fresh.checkout / name, ignore=ignore)
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(ROOT / name, fresh.checkout)
    for text, name in re.findall(r"```\w+\n(\{?# (src/\S+).*?)```", PAGE, re.DOTALL):
        file = fresh.checkout / name
        assert not (ROOT / name).parent.exists()
        file.parent.mkdir(exist_ok=True)
        file.with_name("__init__.py").touch()
        file.write_text(text, encoding="utf-8")
    for settings in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL):
        fresh.configure(**yaml.safe_load(settings))
    fresh.configure(run=["nearest", "red_count"])

    run = fresh.run()
    page = (fresh.results / "report.html").read_text(encoding="utf-8")
    assert "nearest mean embedding, with a sharpness of 20" in page
    assert "Lesions were red spots of 9 pixels or more." in page
    assert len({row["count"] for row in fresh.predictions("red_count")}) > 2

    launcher = [sys.executable, "-P", fresh.checkout / "src/acnegrade/__main__.py"]
    for model in fresh.config["run"]:
        assert re.search(rf"\n{model} +\d+\.\d \(", run.output)
        tested = [row for row in fresh.predictions(model) if row["split"] == "test"]
        photos = [fresh.data / "photos" / row["photo"] for row in tested]
        bundle, out = fresh.results / "bundles" / model, fresh.folder / model
        subprocess.run([*launcher, "grade", bundle, *photos, "--out", out, "--review"], check=True)
        with (out / "grades.csv").open(encoding="utf-8-sig") as file:
            graded = [row["grade"] for row in csv.DictReader(file)]
        assert graded == [HAYASHI.grades[row["grade"]] for row in tested] != []

    with pytest.raises(UserError, match="needs a method, a detector or a setting that this"):
        Grader.load(fresh.results / "bundles/nearest")

    fresh.configure(models={"nearest": {"confidence": 0.5}})
    assert "models.nearest.confidence: has no effect" in fresh.attempt().output
