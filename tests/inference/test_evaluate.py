"""`acnegrade evaluate`, on released bundles and the photos of the study that made them."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, cohen_kappa_score, confusion_matrix
from typer.testing import CliRunner

from acnegrade import Grader, UserError
from acnegrade.cli.app import app
from acnegrade.cohorts.photos import Photo
from acnegrade.cohorts.withdrawn import add_withdrawal, photo_mark, subject_mark
from acnegrade.files import file_sha256
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.fingerprints import Fingerprints, compute_thumbnails
from acnegrade.inference.packing import copy_bundle
from acnegrade.runtime import Runtime
from helpers import HAYASHI

RELEASED = Path(__file__).parents[1] / "released"
BUNDLES, STUDY = RELEASED / "v2/bundles", RELEASED / "v1/study"
GRADES = list(HAYASHI.grades)


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


LABELS = rows_of(STUDY / "labels.csv")


def write_table(rows, path="site.csv"):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def evaluate(tmp_path, monkeypatch, cache):
    """In a folder with the photos and their table. It returns what was printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACNEGRADE_CACHE", str(cache))
    monkeypatch.setenv("ACNEGRADE_DEVICE", "cpu")
    shutil.copytree(STUDY / "photos", "photos")
    write_table(LABELS)

    def run(*options, bundle=BUNDLES / "ordinal", table="site.csv"):
        arguments = ["evaluate", bundle, table, "--out", "out", *options]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in options else result.stdout

    return run


@pytest.fixture
def no_page(monkeypatch):
    """Drawing the report takes most of the time."""
    monkeypatch.setattr("acnegrade.report.evaluation.write_page", lambda *_: None)


def graded_by(bundle, cache):
    grades = Grader.load(bundle, device="cpu", cache=cache).grade(
        STUDY / "photos" / row["image"] for row in LABELS
    )
    return [GRADES.index(grade.grade) for grade in grades], grades


def trained_on(photos):
    """A released bundle as today's packing would leave it."""
    bundle = Bundle.open(BUNDLES / "ordinal")
    files = [Path("photos", name) for name in photos]
    scanned = [Photo("", str(file), file_sha256(file), 0, 0) for file in files]
    thumbnails = compute_thumbnails(scanned, Runtime(Path(), "cpu", 1), {})
    seen = Fingerprints.from_training({0: thumbnails}).with_thumbnails(thumbnails)
    copy_bundle(bundle, Path("today"), [0], seen)
    return "today"


@pytest.mark.slow
def test_it_scores_and_compares_two_bundles_and_counts_what_they_skip(evaluate, cache):
    for name in ("dark.png", "broken.jpg"):
        shutil.copy(RELEASED / "v2/new" / name, "photos")
    more = [{"image": name, "grade": "Mild"} for name in ("dark.png", "broken.jpg", "gone.jpg")]
    write_table([{**row, "Site": "<b>Leeds"} for row in LABELS + more])

    figures = evaluate("--json", "--against", BUNDLES / "global", "--note", "One <i>rater.")

    truth, right = [GRADES.index(row["grade"]) for row in LABELS], {}
    for name, its in figures["models"].items():
        given, grades = graded_by(BUNDLES / name, cache)
        right[name] = [a == b for a, b in zip(truth, given, strict=True)]
        deferred = sum(grade.status == "deferred" for grade in grades)
        assert its["accuracy"]["value"] == pytest.approx(accuracy_score(truth, given))
        kappa = cohen_kappa_score(truth, given, weights="quadratic", labels=range(4))
        assert its["kappa"]["value"] == pytest.approx(kappa)
        assert its["confusion"] == confusion_matrix(truth, given).tolist()
        assert its["statuses"] == {
            "graded": 16 - deferred,
            "deferred": deferred,
            "retake": 1,
            "unreadable": 1,
        }
        assert its["accuracy_of_all"]["value"] == pytest.approx(sum(right[name]) / 18)
        assert its["deferred"]["value"] == pytest.approx(deferred / 18)
        rows = [row for row in rows_of("out/predictions.csv") if row["model"] == name]
        assert [row["grade"] for row in rows] == [grade.grade for grade in grades] + ["", ""]
        assert {(row["trained_on"], row["Site"]) for row in rows} == {("unknown", "<b>Leeds")}
    wins = [a for a, b in zip(right["ordinal"], right["global"], strict=True) if a != b]
    assert figures["comparisons"][0]["p"] == pytest.approx(binomtest(sum(wins), len(wins)).pvalue)
    assert (figures["listed"], figures["absent"], figures["photos"]) == (19, 1, 16)

    page = Path("out/report.html").read_text()
    assert "cannot tell which photos it was trained on" in page
    assert "One &lt;i&gt;rater." in page
    assert "<b>Leeds" not in page
    flow = rows_of("out/report/tables/site_flow.csv")
    assert [int(row["Photos"]) for row in flow] == [19, 1, 0, 18, 1, 1, 16]
    assert "Evaluated on 16 photos" in Path("out/report/site_model_card.md").read_text()


@pytest.mark.slow
def test_what_is_made_to_be_shared_names_nobody(evaluate, tmp_path):
    bundle = trained_on([LABELS[0]["image"]])
    Path("photos/canary_broken.jpg").write_text("no photo")
    shutil.copy("photos/canary_broken.jpg", "photos/canary_unlisted.jpg")
    more = [{**LABELS[1], "image": f"canary_{name}.jpg"} for name in ("broken", "absent")]
    rows = [
        {**row, "subject": f"canary {n}", "Surname": "Canary" + "ab"[n % 2], "sex": "FM"[n % 2]}
        | {"HIV status": "canary" if n == 5 else "neg", "smoker": ["yes", "no"][n % 2]}
        for n, row in enumerate(LABELS + more)
    ]
    write_table(rows)

    printed = json.dumps(evaluate("--json", table=tmp_path / "site.csv", bundle=bundle))

    secrets = [
        "canary",
        "surname",
        "hiv status",
        "smoker",
        "skin looks",
        "estimated",
        tmp_path.name,
    ]
    secrets += [row["image"] for row in LABELS]
    shared = [
        *Path("out").glob("*.json"),
        *Path("out").glob("report*/**/*.*"),
        Path("out/report.html"),
    ]
    texts = [printed, *(path.read_text(errors="ignore") for path in shared)]
    assert len(texts) > 30
    assert [word for word in secrets if word.lower() in " ".join(texts).lower()] == []
    assert {row["Column"] for row in rows_of("out/report/tables/site_subgroups.csv")} >= {"sex"}
    assert "private/private.html" in Path("out/report.html").read_text()
    private = Path("out/private/private.html").read_text()
    assert private.partition("<body>")[2].startswith('\n<p class="banner"><strong>PRIVATE.')
    named = ["canary_broken.jpg", "canary_absent.jpg", "canary_unlisted.jpg", LABELS[0]["image"]]
    assert all(name in private for name in named)


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_subgroups_can_be_asked_for(evaluate):
    cells = [{"subject": n, "sex": "FM"[n % 2], "Smoker": "yn"[n % 2]} for n in range(16)]
    write_table([row | more for row, more in zip(LABELS, cells, strict=True)])
    with pytest.raises(UserError, match=r"site\.csv, --subgroup: the table has no column diet"):
        evaluate("--subgroup", "diet")
    evaluate("--subgroup", "smoker")
    groups = json.loads(Path("out/statistics.json").read_text())["subgroups"]
    assert [(g["column"], g["subjects"]) for g in groups] == [("Smoker", 8)] * 2


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_training_photos_and_their_subjects_are_named_and_not_scored(evaluate):
    """The last photo, copy.jpg, is the first one saved again."""
    first, second, third = LABELS[:3]
    bundle = trained_on([first["image"], third["image"]])
    Path("photos", first["image"]).rename("photos/renamed.jpg")
    same_person = {**second, "subject": first["subject"]}
    write_table([{**first, "image": "renamed.jpg"}, same_person, *LABELS[2:]])

    figures = evaluate("--json", bundle=bundle)

    assert figures["models"]["today"]["trained_on"] == 3
    listed = rows_of("out/private/private_site_trained_on.csv")
    assert [row["Photo"] for row in listed] == ["renamed.jpg", third["image"], "copy.jpg"]
    assert figures["photos"] == 12
    rows = rows_of("out/predictions.csv")
    assert [row["trained_on"] for row in rows[:4]] == ["yes", "no", "yes", "no"]
    assert [bool(row["left_out"]) for row in rows] == [True] * 3 + [False] * 12 + [True]


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_a_table_of_training_photos_alone_is_refused(evaluate):
    with pytest.raises(UserError, match="learnt from every photo"):
        evaluate(bundle=trained_on(row["image"] for row in LABELS))
    assert not Path("out/report.html").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_rows_can_be_chosen_and_photos_may_lie_elsewhere(evaluate):
    Path("tables").mkdir()
    rows = [{**row, "image": f"..\\photos\\{row['image']}"} for row in LABELS]
    write_table(rows, "tables/site.csv")
    chosen = sum(row["grade"] != "Mild" for row in LABELS)
    assert evaluate("--json", "--where", "grade!=Mild", table="tables/site.csv")["photos"] == chosen
    write_table(LABELS, "tables/site.csv")
    with pytest.raises(UserError, match="--photos"):
        evaluate(table="tables/site.csv")
    assert evaluate("--json", "--photos", "photos", table="tables/site.csv")["photos"] == 16


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_a_visit_is_scored_by_its_worst_view(evaluate, cache):
    pairs = list(zip(LABELS[::2], LABELS[1::2], strict=True))
    write_table([{"left": a["image"], "right": b["image"], "grade": a["grade"]} for a, b in pairs])
    figures = evaluate("--json", "--column", "image=left", "--column", "image=right")
    alone, _ = graded_by(BUNDLES / "ordinal", cache)
    given = [GRADES[max(views)] for views in zip(alone[::2], alone[1::2], strict=True)]
    expected = confusion_matrix([a["grade"] for a, _ in pairs], given, labels=GRADES)
    assert (figures["unit"], figures["units"]) == ("visit", 8)
    assert figures["models"]["ordinal"]["confusion"] == expected.tolist()


WITHOUT_TRAINING_LIBRARIES = """
import runpy, sys

lacking = "huggingface_hub onnx snakemake timm torch torchvision ultralytics"
sys.modules.update(dict.fromkeys(lacking.split()))
runpy.run_module("acnegrade", run_name="__main__")
"""


@pytest.mark.slow
def test_an_export_is_recalibrated_and_evaluated_with_no_torch(evaluate, cache):
    def run(*arguments):
        command = [sys.executable, "-c", WITHOUT_TRAINING_LIBRARIES, *map(str, arguments), "--json"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    export = RELEASED / "v2/exports/ordinal"
    write_table(LABELS[:10], "first.csv")
    run("recalibrate", export, "first.csv", "--photos", "photos", "--out", "ours")
    figures = run("evaluate", export, "site.csv", "--out", "out", "--against", "ours")

    given, _ = graded_by(BUNDLES / "ordinal", cache)
    truth = [GRADES.index(row["grade"]) for row in LABELS]
    # The last photo is the first one saved again, so the recalibration has seen it.
    expected = confusion_matrix(truth[10:-1], given[10:-1], labels=range(4))
    assert figures["models"]["ordinal"]["confusion"] == expected.tolist()
    assert figures["models"]["ours"]["trained_on"] == 11
    assert "Checklists" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("grades", "options", "advice"),
    [
        (["Clear", "Almost clear", "Mild", "Severe"], [], "recalibrate .* --scale iga"),
        (["Grade 1", "Grade 2", "Grade 3", "Grade 4"], [], "recalibrate .* --scale pillsbury"),
        (["low", "low", "high", "high"], [], "row 2: .*Mend `high`, `low`.*recalibrate"),
        (["0", "1", "2", "3"], [], "numbers, which do not tell their scale.*--scale hayashi"),
        (["IGA 0", "IGA 1", "IGA 2", "IGA 3"], [], "on the scale iga"),
        (["1", "3", "6", "8"], ["--scale", "hayashi"], "outside .*recalibrate"),
        (GRADES, ["--scale", "iga"], "another scale.* --scale iga"),
        (["", "", "", ""], [], "`grade` is empty .* --column grade=NAME.*acnegrade adapt"),
        (None, [], "`grade` is missing.* one of image, subject holds"),
    ],
)
def test_another_scale_or_no_grades_get_advice(evaluate, grades, options, advice):
    write_table(
        [
            {"image": row["image"], "subject": row["subject"]}
            | ({"grade": grades[GRADES.index(row["grade"])]} if grades else {})
            for row in LABELS
        ]
    )
    with pytest.raises(UserError, match=f"(?s){advice}"):
        evaluate(*options)
    assert not Path("out").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_bundles_of_one_name_are_told_apart_and_need_one_scale(evaluate):
    old, new = (shutil.copytree(BUNDLES / "ordinal", f"{n}/bundles/best") for n in ("old", "new"))
    assert list(evaluate("--json", "--against", old, bundle=new)["models"]) == [
        "new_best",
        "old_best",
    ]
    bundle = Bundle.open(BUNDLES / "recalibrated")
    site = {**bundle.manifest["site"], "scale": {"grades": ["a", "b", "c", "d"]}}
    copy_bundle(bundle, Path("other"), [0], Fingerprints(), site=site)
    with pytest.raises(UserError, match="other: grades as a, b, c, d"):
        evaluate("--against", "other")


def test_a_users_own_file_is_not_replaced(evaluate):
    Path("out").mkdir()
    Path("out/predictions.csv").write_text("mine")
    with pytest.raises(UserError, match="would be replaced"):
        evaluate()
    assert Path("out/predictions.csv").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_numbered_grades_are_read_once_their_scale_is_named(evaluate):
    named = evaluate("--json")["models"]["ordinal"]["confusion"]
    write_table([{**row, "grade": GRADES.index(row["grade"])} for row in LABELS])
    assert evaluate("--json", "--scale", "hayashi")["models"]["ordinal"]["confusion"] == named


def test_the_row_of_a_subject_who_withdrew_stops_it_though_their_photo_is_gone(evaluate):
    add_withdrawal(Path("splits"), [subject_mark("s005")])
    for photo in Path("photos").glob("s005_*"):
        photo.unlink()
    with pytest.raises(UserError, match=r"row \d+: s005 is a subject who withdrew"):
        evaluate()


@pytest.mark.parametrize("known_by", ["id", "photo"])
def test_a_subject_who_withdrew_stops_it(evaluate, known_by):
    photo = file_sha256(Path("photos/s005_left.jpg"))
    add_withdrawal(
        Path("splits"), [subject_mark("s005") if known_by == "id" else photo_mark(photo)]
    )
    with pytest.raises(UserError, match=r"s005.* a subject who withdrew"):
        evaluate()


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_forgetting_a_subject_clears_an_evaluation(evaluate, monkeypatch):
    monkeypatch.delenv("ACNEGRADE_CACHE")
    write_table(LABELS[:3])
    evaluate()
    Path("out/notes.txt").write_text("mine")
    arguments = ["cache", "forget", "s005", "--graded", "out", "--yes"]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    left = [path for path in Path("out").rglob("*") if path.is_file()]
    assert Path("out/notes.txt") in left
    assert [path for path in left if b"s005" in path.read_bytes()] == []
    assert not Path("out/evaluation.json").exists()
