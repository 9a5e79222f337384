"""`endpoints`, `evaluate` and `Grader.grade` on frames, against the same tables as files."""

import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import acnegrade
from acnegrade import Grader, UserError, to_frame
from acnegrade.cli.app import app

RELEASED = Path(__file__).parents[1] / "released"
BUNDLE, STUDY = RELEASED / "v2/bundles/ordinal", RELEASED / "v1/study"
TRIAL = {
    "Patient": [n for n in range(1, 7) for _ in range(2)],
    "date": [date(2026, 1, 5), date(2026, 3, 30)] * 6,
    "visit": ["Baseline", "Week 12"] * 6,
    "Group": [0] * 6 + [1] * 6,
    "count": [40, 35, 31, 27, 52, 47, 44, 15, 36, 9, 50, 21],
}
OPTIONS = {"columns": {"arm": "Group"}, "control": 0}
BOTH = pytest.mark.parametrize("library", [pd, pl])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_frame_gives_what_the_command_prints_for_its_file():
    pd.DataFrame(TRIAL).to_csv("t.csv", index=False)
    command = ["endpoints", "t.csv", "--column", "arm=Group", "--control", "0", "--json"]
    printed = json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)
    indexed = pd.DataFrame(TRIAL).set_index(["Patient", "visit"])
    for frame in (pd.DataFrame(TRIAL), indexed, pl.DataFrame(TRIAL), pl.LazyFrame(TRIAL), "t.csv"):
        result = acnegrade.endpoints(frame, **OPTIONS)
        assert json.loads(json.dumps(result)) | {"table": "t.csv"} == printed


@BOTH
def test_the_endpoints_as_a_flat_frame(library):
    arms = library.DataFrame({"subject": range(1, 8), "arm": ["vehicle"] * 3 + ["gel"] * 4})
    visits = library.DataFrame(TRIAL | {"count": [*TRIAL["count"][:-1], None]})
    result = acnegrade.endpoints(
        visits, arms=arms, visits=["Baseline", "Week 12"], where="subject!=7"
    )
    frame = to_frame(result, library=library.__name__)
    assert isinstance(frame, library.DataFrame)
    assert list(frame["arm"]) == ["vehicle", "gel"]
    assert frame["difference_low"][1] == result["change"][1]["difference"]["low"]
    assert "difference" not in frame.columns
    assert list(to_frame(result, "left_out")["reason"]) == ["no_value"]
    assert list(Path().iterdir()) == []
    with pytest.raises(UserError, match=r"no table `changes`, only .*change"):
        to_frame(result, "changes")


def test_messages_name_a_frames_rows_as_it_numbers_them():
    coded = TRIAL | {"count": [*TRIAL["count"][:5], 999, *TRIAL["count"][6:]]}
    for frame in (pl.DataFrame(coded), pd.DataFrame(coded)[2:]):
        with pytest.raises(UserError, match="the frame `table`, row 5, `count`: 999"):
            acnegrade.endpoints(frame, **OPTIONS)
    assert acnegrade.endpoints(frame, real=999, **OPTIONS)["change"]
    with pytest.raises(UserError, match="COLUMN=VALUE"):
        acnegrade.endpoints(frame, where="site")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@BOTH
def test_a_frame_of_photos_is_graded_row_by_row(library, cache):
    grader = Grader.load(BUNDLE, device="cpu", cache=cache)
    files = [str(STUDY / "photos" / name) for name in ("1.jpg", "0.jpg")]
    expected = [grade.grade for grade in grader.grade(files)]
    table = library.DataFrame({"File": [*files, "gone.jpg"], "grade": ["Mild", None, None]})
    frame = to_frame(grader.grade(table, columns={"image": "File"}), library=library.__name__)
    assert (list(frame["grade"])[:2], frame["status"][2]) == (expected, "unreadable")
    assert (frame["clinician_grade"][0], frame["image"][0]) == ("Mild", files[0])
    table = library.DataFrame({"image": ["0.jpg", "1.jpg"], "subject": [7, 7]})
    assert [grade.columns["subject"] for grade in grader.grade(files, table=table)] == ["7", "7"]
    with pytest.raises(UserError, match="the frame `photos`: has no column `image`"):
        grader.grade(library.DataFrame({"File": files}))


def test_a_bundle_is_evaluated_on_a_frame(cache):
    labels = pl.read_csv(STUDY / "labels.csv")
    result = acnegrade.evaluate(BUNDLE, labels, photos=STUDY / "photos", device="cpu", cache=cache)
    photos, [accuracy] = to_frame(result, "predictions"), to_frame(result)["accuracy_value"]
    assert sorted(photos["image"]) == sorted(labels["image"])
    scored = photos[photos["left_out"].isna()]
    assert accuracy == pytest.approx((scored["grade"] == scored["true_grade"]).mean())
    assert list(Path().iterdir()) == []


def test_importing_the_package_loads_no_library():
    code = "import sys, acnegrade; assert not {'numpy', 'pandas', 'typer'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
