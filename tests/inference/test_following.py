"""Following lesions on drawn skin, with a stand-in for the model that is told where they are."""

import csv
import logging
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from released.pinned import read_csv
from typer.testing import CliRunner

from acnegrade.boxes import Boxes
from acnegrade.cli.app import app
from acnegrade.detectors.density.maps import target_map
from acnegrade.features.alignment import SIDE, Skin, register
from acnegrade.features.regions import PARTS, RegionMap
from acnegrade.features.window import Window
from acnegrade.files import file_sha256
from acnegrade.inference import grader, squares
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.corrections import Action, Corrections, Reader
from acnegrade.inference.frozen_fold import FrozenFold
from acnegrade.inference.graded_folder import GradedFolder, Lesion
from acnegrade.methods.prediction import Prediction
from acnegrade.report.reviewed_tables import update_tables

BUNDLE = Path(__file__).parents[1] / "released/v2/bundles/ordinal"
PLACES = dict(
    zip(
        "abcdef",
        [(150, 160), (250, 130), (350, 200), (170, 330), (280, 280), (340, 370)],
        strict=True,
    )
)


def draw(person=0, lesions="", degrees=0, hair=False):
    """Return a photo of someone's skin, and the places of its lesions."""
    pores = cv2.GaussianBlur(np.random.default_rng(person).normal(size=(SIDE, SIDE)), (0, 0), 1.5)
    spots, (x, y) = np.zeros((SIDE, SIDE)), np.meshgrid(*[np.arange(SIDE)] * 2)
    for across, down in map(PLACES.get, lesions):
        spots += np.exp(-((x - across) ** 2 + (y - down) ** 2) / 40)
    skin = (
        [200, 150, 125] * (1 + 0.15 * pores[..., None]) * (1 - spots[..., None] * [0.1, 0.4, 0.4])
    )
    skin[:, 310:] *= 0.2 if hair else 1
    pose = cv2.getRotationMatrix2D((230, 270), degrees, 1 - degrees / 200)
    light = np.linspace(1, 1 - degrees / 80, SIDE)[:, None]
    photo = cv2.warpAffine(skin, pose, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE) * light
    photo += np.random.default_rng(degrees).normal(0, 2, photo.shape)
    return photo.clip(0, 255).astype(np.uint8), {n: pose @ [*PLACES[n], 1] for n in PLACES}


def test_a_turned_and_relit_photo_is_registered_to_within_a_pixel():
    (first, before), (second, after) = draw(), draw(lesions="abc", degrees=20)
    found = register(Skin(first), Skin(second))
    before, after = (np.array([*places.values()]) for places in (before, after))
    assert found.warp(before) == pytest.approx(after, abs=1)
    assert found.warp.inverse(after) == pytest.approx(before, abs=1)


def test_other_skin_with_the_same_lesions_is_refused_and_so_is_a_mirror_image():
    photo = draw(0, "abcdef")[0]
    for other in (draw(1, "abcdef")[0], photo[:, ::-1].copy(), np.zeros_like(photo)):
        assert register(Skin(photo), Skin(other)) is None


def test_a_hand_and_what_is_out_of_frame_are_not_shared():
    first, second = draw()[0], draw()[0]
    second[90:220, 190:320] = draw(1)[0][90:220, 190:320]
    found = register(Skin(first), Skin(second, (0, 0, SIDE, 350)))
    assert found.shows(np.array([PLACES[name] for name in "bfde"])).tolist() == [0, 0, 1, 1]


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Grades a photo a month. In each, capitals are lesions that the model misses, and `hair`
    hides c and f. It returns each visit's row, and its lesions by their letters."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("acnegrade"), "propagate", True)
    found, maps = {}, {}

    def predict(_, photos, cache):
        centres = np.reshape(found[photos[0].sha256], (-1, 2)) + 0.5
        boxes = Boxes.of(np.column_stack([centres - 7, centres + 7, np.ones(len(centres))]))
        density = target_map(boxes.over(SIDE, SIDE), 100)[0]
        chances = np.array([0.97, 0.01, 0.01, 0.01])
        evidence = {"boxes": boxes, "density": density, "regions": maps[photos[0].sha256]}
        return [Prediction("", chances, count=len(boxes), score=len(boxes), **evidence)]

    monkeypatch.setattr(FrozenFold, "predict", predict)
    monkeypatch.setattr(FrozenFold, "refusals", lambda *_: [])
    monkeypatch.setattr(grader, "check_probes", lambda _: None)
    Path("photos").mkdir()

    def run(*visits, regions=()):
        table, places = ["image,subject,visit,view,arm,score"], []
        for n, visit in enumerate(visits):
            letters, _, how = visit.partition(" ")
            photo, at = draw(int(how == "stranger"), letters.lower(), 4 * n, how == "hair")
            Image.fromarray(photo).save(file := Path(f"photos/{n}.png"), compress_level=1)
            hidden = "cf" * (how == "hair")
            found[file_sha256(file)] = [at[x] for x in letters if x.islower() and x not in hidden]
            maps[file_sha256(file)] = regions[n] if regions else None
            table.append(f"{n}.png,p1,Week {4 * n},left,<b>gel,{n}")
            places.append(at)
        Path("table.csv").write_text("\n".join(table))
        arguments = ["grade", str(BUNDLE), "photos", "--table", "table.csv", "--out", "out"]
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
        lesions = [{} for _ in visits]
        for row in _rows("lesions"):
            n, centre = int(Path(row["image"]).stem), [float(row[x]) + 6.5 for x in ("x0", "y0")]
            [letter] = [x for x, at in places[n].items() if np.hypot(*(at - centre)) < 2]
            lesions[n][letter] = row
        return _rows("visits"), lesions

    return run


def _rows(name):
    with Path(f"out/{name}.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _states(lesions):
    return {letter: row["state"] for letter, row in lesions.items()}


def test_lesions_are_new_persisting_or_resolved_and_one_that_the_model_misses_does_not_flicker(
    study,
):
    visits, (first, second, third) = study("abcE", "aBde", "abde")
    assert _states(first) == dict.fromkeys("abc", "")
    assert _states(second) == {"c": "resolved", "d": "new"} | dict.fromkeys("abe", "persisting")
    assert _states(third) == dict.fromkeys("abde", "persisting")
    assert first["b"]["lesion"] == second["b"]["lesion"] == third["b"]["lesion"] == "p1-left-L2"
    assert len({row["lesion"] for row in second.values()}) == 5
    assert [second[letter]["confidence"] for letter in "abc"] == ["1.0", "", ""]
    counts = [[row[f"count_{n}"] for n in ("new", "persisting", "resolved")] for row in visits]
    assert counts == [["", "", ""], ["1", "3", "1"], ["0", "4", "0"]]
    page = Path("out/course.html").read_text()
    assert "1 new, 1 resolved" in page
    assert "<b>" not in page
    aligned = [np.asarray(Image.open(f"out/course/{n}.jpg"))[160, 150, 1] for n in range(3)]
    assert max(aligned) < 110  # each shows lesion a where the first does, on skin of about 145


def test_hair_is_no_cure_and_what_it_hid_keeps_its_id(study):
    visits, (first, second, third) = study("abcf", "acf hair", "acf")
    assert _states(second) == {"a": "persisting", "b": "resolved"}
    assert _states(third) == {"a": "persisting", "c": "", "f": ""}
    assert third["c"]["lesion"] == first["c"]["lesion"]
    columns = ("count", "change_count", "percent_change_count", "count_same_skin")
    assert [visits[1][name] for name in columns] == ["1", "-1", "-50.0", "3"]
    assert "from 2 to 1 lesions, on the skin" in visits[1]["caveats"]

    for photo in GradedFolder.read(Path("out")).photos:  # nor is it once a reader has accepted all
        accept = Action(action="accept", bundle="")
        Corrections(Path("out")).record(accept, Reader("A", False), photo, "p1")
    update_tables(Path("out"))
    reviewed = read_csv(Path("out/visits.csv"))[1]
    assert [reviewed[f"reviewed_{name}"] for name in columns] == ["1", "-1", "-50.0", "3"]
    assert read_csv(Path("out/reviewed_lesions.csv"))[-1]["lesion"] in {
        row["lesion"] for row in third.values()
    }
    baseline = GradedFolder.read(Path("out")).photos[0]
    for x in (20, 60):  # hair hid two of the model's lesions, and hides no more of a reader's
        add = Action(action="add", bundle="", lesion=Lesion(x, 20, x + 9, 29, None))
        Corrections(Path("out")).record(add, Reader("A", False), baseline, "p1")
    update_tables(Path("out"))
    assert read_csv(Path("out/visits.csv"))[1]["reviewed_change_count"] == "-3"


def test_a_strangers_photo_is_named_and_breaks_no_chain(study, caplog):
    visits, (first, second, third) = study("ab", "ab stranger", "ac")
    assert "row 3: the skin matches no earlier photo" in caplog.text
    assert _states(second) == {"a": "", "b": ""}
    assert second["a"]["lesion"] != first["a"]["lesion"] == third["a"]["lesion"]
    assert _states(third) == {"a": "persisting", "b": "resolved", "c": "new"}
    assert [(row["followed_from"], row["count_new"]) for row in visits[1:]] == [
        ("", ""),
        ("Week 0", "1"),
    ]


def test_a_mark_that_stays_for_months_is_a_likely_mole_and_a_further_visit_adds_two_pairs(
    study, monkeypatch
):
    months = ["a", "ab", "ab", "ab"]
    _, lesions = study(*months[:3])
    assert lesions[2]["a"]["likely_mole_or_scar"] == "False"
    pairs = []
    monkeypatch.setattr(squares, "register", lambda *two: pairs.append(two) or register(*two))
    _, lesions = study(*months)
    assert [lesions[3][x]["likely_mole_or_scar"] for x in "ab"] == ["True", "False"]
    assert len(pairs) == 2  # with the visit before, and with the baseline
    assert "counted as any lesion is: p1-left-L1." in Path("out/course.html").read_text()


def test_lesions_on_the_neck_are_followed_but_not_counted(study, monkeypatch):
    monkeypatch.setattr(Bundle, "regions_file", Path("regions"))
    monkeypatch.setattr(FrozenFold, "region_finder", None)
    parts = [2 * PARTS.index(part) for part in ("cheek", "cheek", "cheek", "neck", "neck")]
    regions = RegionMap(Window.whole(SIDE, SIDE), np.uint8([parts] * 5).T, 50, 10)
    (_, visit), (_, lesions) = study("abd", "acf", regions=[regions] * 2)
    assert [(lesions[x]["region"], lesions[x]["state"]) for x in "bdf"] == [
        ("left_cheek", "resolved"),
        ("outside", "resolved"),
        ("outside", "new"),
    ]
    columns = ("count_new", "count_persisting", "count_resolved", "change_count", "count_same_skin")
    assert [visit[name] for name in columns] == ["1", "1", "1", "0", "2"]
    assert Path("out/course.html").read_text().count('y="94" font-weight="600">2<') == 2


def test_a_cure_is_no_negative_count_though_the_later_regions_take_in_more(study, monkeypatch):
    monkeypatch.setattr(Bundle, "regions_file", Path("regions"))
    monkeypatch.setattr(FrozenFold, "region_finder", None)
    cheek, neck = (2 * PARTS.index(part) for part in ("cheek", "neck"))
    regions = [
        RegionMap(Window.whole(SIDE, SIDE), np.uint8([[cheek] * 3 + [below] * 2] * 5).T, 50, 10)
        for below in (neck, cheek)
    ]
    (first, cured), _ = study("ad", "", regions=regions)
    assert (first["count"], cured["change_count"], cured["count_same_skin"]) == ("1", "-2", "0")


def test_a_view_that_is_missing_or_extra_changes_no_count_on_the_same_skin(study):
    study("abc", "ab", "de", "abc", "f")
    rows = ["0.png,1,left", "2.png,1,front", "1.png,2,left", "3.png,3,left", "4.png,3,chin"]
    Path("table.csv").write_text(
        "\n".join(["image,visit,view,subject", *(f"{r},p1" for r in rows)])
    )
    CliRunner().invoke(
        app, ["grade", str(BUNDLE), "photos", "--table", "table.csv", "--out", "out"]
    )
    counts = [(row["count"], row["count_same_skin"]) for row in _rows("visits")]
    assert counts == [("5", "5"), ("2", "4"), ("4", "5")]


def test_python_gets_the_same_lesions_and_counts(study):
    study("ab", "ac")
    later = grader.Grader.load(BUNDLE).grade("photos", table="table.csv")[1]
    named = [(lesion.lesion, lesion.state) for lesion in later.lesions]
    assert named == [
        ("p1-left-L1", "persisting"),
        ("p1-left-L3", "new"),
        ("p1-left-L2", "resolved"),
    ]
    assert later.visit.state_counts == {"new": 1, "persisting": 1, "resolved": 1}


def test_forgetting_a_subject_removes_their_pictures_squares_and_registrations(study):
    study("a", "a")
    stored = ["course/*.jpg", "cache/*/squares/*/*", "cache/*/alignments/*/*"]
    assert all([*Path("out").glob(pattern)] for pattern in stored)
    arguments = ["cache", "forget", "p1", "--graded", "out", "--yes"]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    assert [file for pattern in stored for file in Path("out").glob(pattern)] == []
