"""What the commands do to the folders that they write, and to those that a release wrote."""

import shutil
import tempfile
from pathlib import Path

import pytest
from PIL import Image
from released.pinned import HERE, V1, read_csv
from typer.testing import CliRunner

from acnegrade import Grader, UserError
from acnegrade.cli.app import app
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.sources import photo_files
from acnegrade.report.bundle_cards import take_fold

V2 = HERE / "v2"
GRADE = "grade bundle new --table visits.csv --device cpu --out graded"


@pytest.fixture(autouse=True)
def clinic(tmp_path, monkeypatch):
    """With the folders `graded` and `endpoints`, which have no manifest."""
    monkeypatch.chdir(shutil.copytree(V2 / "outputs", tmp_path / "clinic"))
    shutil.copytree(V2 / "new", "new", ignore=shutil.ignore_patterns("[!0-9]*"))
    shutil.copytree(V2 / "exports/ordinal", "bundle")
    shutil.copy(V2 / "visits.csv", ".")


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def holding(text, folder="."):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return [path for path in files if text.encode() in path.read_bytes()]


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def test_grading_into_a_released_folder_loses_nothing_and_then_knows_of_edits(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "no such folder")  # so no face can be left there
    edit("graded/visits.csv", "\na,2,", "\na,second visit,")
    shutil.copy("new/0.jpg", "graded/review/7-1.jpg")
    command(GRADE)
    assert [path.name for path in Path("graded/review").iterdir()] == ["7-1.jpg"]
    assert [row["visit"] for row in read_csv(Path("graded/visits.csv"))] == ["1", "2"]
    assert len(holding("second visit")) == 1

    edit("graded/visits.csv", "\na,2,", "\nb,2,")
    monkeypatch.delattr("acnegrade.inference.grader.Grader.predict")
    with pytest.raises(UserError, match=r"graded/visits\.csv: was edited"):
        command(GRADE)

    Path("graded/.acnegrade/.partial-work").mkdir()
    Path("graded/.acnegrade/.partial-work/grades.csv").write_text("new/0.jpg")
    printed = command("cache forget a --graded graded --yes").stdout
    assert "keep graded/visits.csv, which was edited" in printed
    assert [row["subject"] for row in read_csv(Path("graded/visits.csv"))] == ["b"]
    assert holding("new/0.jpg") == holding("second visit") == []
    assert Path("graded/review/7-1.jpg").exists()


def test_forget_clears_a_released_folder_and_what_a_kill_left_there():
    shutil.copy("graded/grades.csv", "graded/.partial-grades.csv")
    shutil.copy("graded/review/0-0.jpg", "graded/review/.partial-1-0.jpg")
    Path("endpoints/paper/manuscript.tex").write_text("mine")
    command("cache forget a --graded graded --graded endpoints --yes")
    left = {path.name for folder in ("graded", "endpoints") for path in holding("", folder)}
    assert left == {".lock", "manuscript.tex"}
    with pytest.raises(UserError, match="a is a subject who withdrew"):
        command("endpoints trial.csv")


def test_endpoints_keeps_a_papers_own_files():
    own = [f"endpoints/paper/{name}" for name in ("manuscript.tex", "tables/t.csv", "tables/t.tex")]
    own += ["endpoints/paper/figures/mine.svg", "endpoints/paper/figures/mine.pdf"]
    for file in own:
        Path(file).write_text("my own")
    edit("trial.csv", "count", "score")
    command("endpoints trial.csv")
    assert sorted(map(str, holding("my own"))) == sorted(own)
    figures = {path.stem for path in Path("endpoints/paper/figures").iterdir()}
    assert figures == {"change_score", "mine"}


def test_our_own_pictures_are_never_taken_for_photos():
    Path("graded").rename("earlier")
    shutil.copytree("earlier/review", "sent", ignore=shutil.ignore_patterns(".*"))
    shutil.copytree("earlier/review", "killed", ignore=shutil.ignore_patterns("index.html"))
    command(f"{GRADE} --review")
    shutil.copy("graded/review/0-1.jpg", "new/for the slides.jpg")
    for suffix in ("png", "jpg"):
        command(f"register new/0.jpg new/0.jpg --picture new/fit.{suffix}")
    Path("fits/pictures/rater").mkdir(parents=True)
    Path("fits/fits.json").touch()
    for copy in ("fits/pictures/rater/a.jpg", "draft1-0123456789ab-01234567.jpg", "new/0-1.jpg"):
        shutil.copy("new/0.jpg", copy)
    photos = [f"new/{name}.jpg" for name in ("0-1", 0, 1, 2, 3)]
    assert list(map(str, photo_files([Path()]))) == photos
    with pytest.raises(UserError, match=r"sent/0-0\.jpg: is a picture that acnegrade made"):
        photo_files([Path("sent/0-0.jpg")])


def test_register_replaces_only_its_own_picture():
    for _ in range(2):
        command("register new/0.jpg new/0.jpg --picture fit.png")
    Image.open("fit.png").rotate(180).save("fit.png")
    for picture, cause in {"fit.png": "was edited", "new/1.jpg": "is not acnegrade's"}.items():
        before = Path(picture).read_bytes()
        with pytest.raises(UserError, match=cause):
            command(f"register new/0.jpg new/0.jpg --picture {picture}")
        assert Path(picture).read_bytes() == before


@pytest.mark.parametrize(
    "line",
    [
        "grade bundle new --out link/graded",
        "grade bundle new --out out --cache bundle/cache",
        "evaluate bundle visits.csv --out bundle",
        "audit new --exact-only --out link/audit",
        "endpoints trial.csv --out bundle/endpoints",
        "adapt bundle new --out bundle/adapted",
        "register new/0.jpg new/0.jpg --picture bundle/fit.png",
        "init bundle/project",
    ],
)
def test_nothing_is_written_inside_a_bundle(line):
    Path("link").symlink_to("bundle/folds")
    before = set(Path().rglob("*"))
    with pytest.raises(UserError, match="lies inside the bundle"):
        command(line)
    assert set(Path().rglob("*")) == before


def test_python_keeps_no_cache_inside_a_bundle():
    with pytest.raises(UserError, match="lies inside the bundle"):
        Grader.load("bundle", cache="bundle/cache")


def test_a_released_bundles_routing_is_renewed_unless_it_was_edited():
    whole = shutil.copytree(V2 / "bundles/framed", Path("whole"))
    edit(whole / "routing.json", "0.97", "0.5")
    take_fold(0, whole, shutil.copytree(V2 / "bundles/framed", Path("fold")))
    assert '"sensitivity": 0.5' in Path("fold/routing.json").read_text()


def test_a_bundle_that_is_written_anew_keeps_its_edits():
    whole, out = V2 / "bundles/two_folds", Path("fold")
    shutil.copytree(whole, out)
    edit(out / "model_card.md", "# ", "# Our ")
    edit(out / "routing.json", "{grade}", "{grade}, ask our nurse")
    take_fold(0, whole, out)
    assert not (out / "folds/1").exists()
    assert (len(holding("# Our ")), holding("# Our ", out)) == (1, [])

    take_fold(1, whole, out)
    assert (Bundle.open(out).folds(), holding("our nurse")) == ([1], [out / "routing.json"])

    edit(out / "model_card.md", "Fold 1", "The best fold")
    with pytest.raises(UserError, match=r"model_card\.md: was edited"):
        take_fold(0, V1 / "bundles/two_folds", out)
    assert Bundle.open(out).folds() == [1]
