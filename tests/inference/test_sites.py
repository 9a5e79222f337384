"""Fitting a released bundle to a site: its camera without grades, and its grades with them."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, cohen_kappa_score
from typer.testing import CliRunner

from acnegrade import Grader, UserError
from acnegrade.cli.app import app
from acnegrade.cohorts.withdrawn import add_withdrawal, photo_mark, subject_mark
from acnegrade.files import file_sha256
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.calibration import severity
from acnegrade.inference.fingerprints import Fingerprints
from acnegrade.inference.packing import copy_bundle
from acnegrade.inference.recalibration import refit_last_step
from acnegrade.odds import ProportionalOdds, fit_ordinal
from acnegrade.report.card import CardPart, ModelCard
from helpers import a_face, save_photo

RELEASED = Path(__file__).parents[1] / "released"
STUDY = RELEASED / "v1/study"
MODEL = ProportionalOdds(np.array([1.0]), np.array([0.0, 3.0, 6.0]))


def command(*arguments):
    given = [*map(str, arguments), "--device", "cpu"]
    return CliRunner().invoke(app, given, catch_exceptions=False).stdout


def test_a_row_that_is_worth_three_photos_counts_as_three_rows():
    rng = np.random.default_rng(0)
    features, worth = rng.normal(size=(60, 1)), rng.integers(1, 4, 60)
    grades = np.digitize(2 * features[:, 0] + rng.logistic(size=60), [-1, 1])
    weighed = fit_ordinal(features, grades, 3, worth.astype(float))
    repeated = fit_ordinal(features.repeat(worth, axis=0), grades.repeat(worth), 3)
    assert weighed.thresholds == pytest.approx(repeated.thresholds, abs=0.01)
    assert weighed.weights == pytest.approx(repeated.weights, abs=0.01)


def refitted(severities, truth):
    own = MODEL.probabilities(severities[:, None])
    return own, refit_last_step(severity(own), truth, list(map(str, range(len(truth)))), own)


def test_a_stricter_site_moves_the_thresholds():
    rng = np.random.default_rng(0)
    severities, new = rng.uniform(-3, 8, 60), rng.uniform(-3, 8, 2000)
    _, refit = refitted(severities, np.digitize(severities + 1.5, MODEL.thresholds))
    own, truth = MODEL.probabilities(new[:, None]), np.digitize(new + 1.5, MODEL.thresholds)
    after = refit.step.probabilities(severity(own)).argmax(axis=1)
    assert refit.gains
    assert accuracy_score(truth, after) > accuracy_score(truth, own.argmax(axis=1)) + 0.2


def test_photos_that_are_mostly_mild_do_not_teach_it_to_say_mild():
    """On 48 photos, about 40 of them Mild, a plain refit gains accuracy and loses kappa."""
    kappas = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        severities = rng.normal(-0.8, 1.5, 2048)
        truth = np.digitize(severities + rng.normal(-1.4, 1.8, 2048), MODEL.thresholds)
        own, refit = refitted(severities[:48], truth[:48])
        new = MODEL.probabilities(severities[48:, None])
        plain = fit_ordinal(severity(own), truth[:48], 4).probabilities(severity(new))
        ours = refit.step.probabilities(severity(new)) if refit.gains else new
        answers = (its.argmax(axis=1) for its in (new, plain, ours))
        kappas.append([cohen_kappa_score(truth[48:], a, weights="quadratic") for a in answers])
    before, plain, ours = np.mean(kappas, axis=0)
    assert plain < before - 0.05
    assert ours > before - 0.02


def test_an_edited_card_keeps_all_that_is_not_outdated():
    text = "# Ours\n\n## Outcome (TRIPOD+AI 8a)\n\nOld.\n\n## Our notes\r\n\n### Ask \\[Jo\\]\n"
    card = ModelCard.from_markdown(text).updated([CardPart("Site", "23a", "New.")], dropping=["8a"])
    assert str(card) == (
        "# Ours\n\n## Site (TRIPOD+AI 23a)\n\nNew.\n\n## Our notes\n\n### Ask \\[Jo\\]\n"
    )
    assert card.says("Our notes") == "### Ask [Jo]"


def test_fingerprints_answer_only_for_a_given_file_and_differ_between_bundles():
    one, other = (Fingerprints.from_training({0: ["aa", "bb"], 1: [last]}) for last in ("cc", "dd"))
    assert one.learnt_from(["aa", "cc", "dd"]) == {"aa", "cc"}
    assert one.for_folds([1]).learnt_from(["aa", "cc"]) == {"cc"}
    assert set(one.trained[0].split()).isdisjoint(other.trained[0].split())
    site = one.adding("adapted", ["ee"]).adding("recalibrated", ["ff"])
    assert site.learnt_from(["aa", "ee", "ff"]) == {"aa", "ff"}
    assert site.adapted_to(["aa", "ee", "ff"]) == {"ee"}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def recalibrate(bundle, grades, cache, *options):
    """`grades` gives the site's grade for the bundle's own, which is counted from 0."""
    grader = Grader.load(bundle, device="cpu", cache=cache)
    old = grader.grade(STUDY / "photos")
    rows = [f"{g.image},{grades[grader.scale.grades.index(g.grade)]}" for g in old]
    Path("site.csv").write_text("\n".join(["image,grade", *rows]))
    options = ["--photos", STUDY / "photos", "--out", "site", "--cache", cache, "--json", *options]
    result = json.loads(command("recalibrate", bundle, "site.csv", *options))
    return old, result, Grader.load("site", device="cpu", cache=cache).grade(STUDY / "photos")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bundles/ordinal", "exports/lens_grf"])
def test_without_a_gain_the_bundle_keeps_its_grades(name, cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundle = RELEASED / "v2" / name
    old, result, new = recalibrate(bundle, Bundle.open(bundle).scale.grades, cache)
    assert not result["refitted"]
    assert [g.probabilities for g in new] == [g.probabilities for g in old]
    assert Bundle.open(Path("site")).falls_back == Bundle.open(bundle).falls_back
    assert "keeps its earlier thresholds" in Path("site/model_card.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("scale", ["hayashi", "iga"])
def test_training_photos_are_left_out_and_a_visit_counts_once(cache, tmp_path, monkeypatch, scale):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("acnegrade.inference.finetuning.FEWEST_SUBJECTS", 5)
    photos, bundle = (
        sorted((STUDY / "photos").iterdir()),
        Bundle.open(RELEASED / "v2/bundles/ordinal"),
    )
    seen = Fingerprints.from_training({0: [file_sha256(photos[0])]})
    copy_bundle(bundle, Path("today"), [0], seen)
    grades = [2, 1, 3, 2, 0, 3, 2, 3]  # of each pair's worse photo
    rows = (f"{photos[n].name},{photos[n + 1].name},{grades[n // 2]}" for n in range(0, 16, 2))
    Path("site.csv").write_text("\n".join(["left,right,grade", *rows]))
    options = ["--photos", STUDY / "photos", "--out", "site", "--cache", cache, "--json"]
    options += ["--column", "image=left", "--column", "image=right"]
    with pytest.raises(UserError, match="numbers, which do not tell their scale"):
        command("recalibrate", "today", "site.csv", *options)
    result = json.loads(command("recalibrate", "today", "site.csv", *options, "--scale", scale))
    assert result["rows"] == 7


@pytest.mark.slow
def test_the_card_gives_the_new_scale_and_its_confusion_matrix(cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grades = ["low", "low", "high", "high"]
    bundle = RELEASED / "v2/bundles/ordinal"
    _, result, _ = recalibrate(bundle, grades, cache, "--scale", "low,high")
    card = ModelCard.from_markdown(Path("site/model_card.md").read_text())
    rows = re.findall(r"\| (low|high) \| (\d+) \| (\d+) \|", str(card))
    matrix = np.array([row[1:] for row in rows], int)
    written = Path("site.csv").read_text()
    assert matrix.sum(axis=1).tolist() == [written.count(",low"), written.count(",high")]
    assert matrix.trace() / 16 == result["models"]["after"]["accuracy"]["value"]
    assert "low, high" in card.says("Outcome")
    assert [part.topic for part in card.parts if "Mild" in part.markdown] == ["Data"]
    hashes = set(map(file_sha256, (STUDY / "photos").iterdir()))
    assert Bundle.open(Path("site")).fingerprints.learnt_from(hashes) == hashes


@pytest.mark.slow
def test_adapting_learns_one_camera_and_changes_no_grade(tmp_path):
    """One site's camera is dim, and the other's bright and red."""
    cameras = {"dim": [0.5, 0.5, 0.5], "red": [1.3, 0.9, 0.9]}
    for seed in range(30):
        face, use = a_face(seed, tone=3 + seed % 2, size=256), "usual" if seed < 24 else "new"
        for name, tint in cameras.items():
            pixels = (face * tint).clip(0, 255).astype(np.uint8)
            save_photo(tmp_path / name / use / f"{seed}.jpg", pixels)
    (tmp_path / "red/usual/broken.jpg").write_text("no photo")

    bundle, grades, flagged = RELEASED / "v2/exports/ordinal", {}, {}
    for name in cameras:
        out = tmp_path / f"{name}_bundle"
        printed = command("adapt", bundle, tmp_path / name / "usual", "--out", out)
        bundle = out
        grades[name] = Grader.load(out, device="cpu").grade(tmp_path / n / "new" for n in cameras)
        flagged[name] = ["shift" in grade.flags for grade in grades[name]]

    assert all(flagged["dim"][6:] + flagged["red"][:6])
    assert sum(flagged["dim"][:6] + flagged["red"][6:]) <= 1  # it may flag 4% of ordinary photos
    assert [g.probabilities for g in grades["dim"]] == [g.probabilities for g in grades["red"]]
    assert "broken.jpg" in printed
    assert "learnt from 24 photos, of which the old one flags 24" in printed
    card = (bundle / "model_card.md").read_text()
    assert card.count("Accuracy at this site is unmeasured") == 1


def test_too_few_subjects_cannot_adapt_a_bundle(tmp_path):
    with pytest.raises(UserError, match=r"16 subjects\. .* needs 20"):
        command("adapt", RELEASED / "v2/bundles/global", STUDY / "photos", "--out", tmp_path / "b")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["adapt", "recalibrate"])
@pytest.mark.parametrize("known_by", ["id", "photo"])
def test_a_subject_who_withdrew_stops_it(name, known_by, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos, table = STUDY / "photos", shutil.copy(STUDY / "labels.csv", tmp_path)
    marks = {"id": subject_mark("s005"), "photo": photo_mark(file_sha256(photos / "s005_left.jpg"))}
    add_withdrawal(Path("splits"), [marks[known_by]])
    given = [photos, "--table", table] if name == "adapt" else [table, "--photos", photos]
    with pytest.raises(UserError, match=r"s005.* a subject who withdrew"):
        command(name, RELEASED / "v2/bundles/global", *given, "--out", "new")
    assert not Path("new").exists()
