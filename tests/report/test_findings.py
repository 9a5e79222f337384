"""From predictions to the words that the terminal, the report and the card give them."""

import re
from pathlib import Path

import numpy as np
import pytest

from acnegrade.blocks import worst_first
from acnegrade.cohorts.findings import subjects_of_one_face
from acnegrade.cohorts.training_labels import check_learnable
from acnegrade.evaluation.guards import score_guards
from acnegrade.evaluation.intervals import Resampling
from acnegrade.evaluation.statistics import write_statistics
from acnegrade.jobs import StatisticsJob
from acnegrade.report.card import ModelCard
from acnegrade.report.findings import guard_findings, model_findings, referral_findings
from acnegrade.report.headline import headline_table
from acnegrade.report.methods_text import model_card
from acnegrade.report.results import describe_origin
from acnegrade.store.records import read_record
from acnegrade.store.tables import read_frame, read_labels, read_leaked, write_boxes, write_table
from helpers import DEFAULTS, HAYASHI

COUNTS = [3, 12, 30, 60]
JOB = StatisticsJob(
    cohort="clinic",
    models=["m"],
    scale=HAYASHI,
    synthetic=False,
    privileged=[],
    comparisons=[],
    resamples=400,
    seed=0,
)


def read_card(statistics):
    """The card of the shipped `best`, as if it had these statistics, by topic."""
    model = DEFAULTS.describe("best").model_copy(update={"name": "m"})
    folds = [{"train": 4, "validation": 1, "test": 60}]
    audit = {"folds": folds, "near_duplicates": False, "groups": 9, "leaked": []}
    intake = {"listed": 65, "used": 65, "absent": [], "left_out": []}
    card = model_card(model, statistics, audit | {"without_subject": 0}, intake)
    return {part.topic: part.plain for part in card.parts}


@pytest.fixture
def study(tmp_path):
    """The statistics of a model with this confusion matrix, which sends low grades to skin care."""

    def run(confusion, taught=range(4), counts=COUNTS, one_face=(), leaked=()):
        tested = [(t, p, "test") for (t, p), n in np.ndenumerate(confusion) for _ in range(n)]
        cases = [*tested, *((grade, grade, "train") for grade in taught), (0, 0, "validation")]
        rows = [
            {"photo": str(n), "grade": true, "count": COUNTS[true], "fold": 0, "split": split}
            | {"leaked": n in leaked, "splits": [], "columns": [("FST", "VI" if n % 2 else "II")]}
            for n, (true, _, split) in enumerate(cases)
        ]
        answers = [
            row
            | {"model": "m", "flags": [], "count": counts[true], "stress": "none"}
            | dict.fromkeys(["probabilities", "guarded"], np.eye(4)[given].tolist())
            | {"plausible": [given], "route": "skin_care" if given < 2 else "clinician"}
            for row, (true, given, _) in zip(rows, cases, strict=True)
        ]
        ends = {"first_cohort": "clinic", "second_cohort": "clinic", "kind": "same_face"}
        pairs = [{**ends, "first": str(one_face[0]), "second": str(n)} for n in one_face[1:]]
        tables = dict.fromkeys(["labels", "splits"], rows) | {"duplicates": pairs}
        for kind, its in tables.items():
            write_table(tmp_path / kind, kind, its)
        write_table(tmp_path / "predictions", "predictions", answers)
        write_boxes(tmp_path / "boxes", {}, None)
        files = {kind: tmp_path / kind for kind in [*tables, "boxes", "out"]}
        write_statistics(JOB, predictions=[tmp_path / "predictions"], **files)
        return read_record(tmp_path / "out", "statistics")

    return run


def guard_scores(folder):
    rows = read_frame(folder / "predictions", "predictions").filter(split="test")
    labels, leaked = read_labels(folder / "labels"), read_leaked(folder / "splits")
    scores = score_guards(rows, labels, {p: p for p in labels}, Resampling(400, 0), leaked)
    return scores["m"]["none"]


def test_harm_to_patients_comes_before_small_groups(study, tmp_path):
    confusion = [[40, 0, 0, 0], [22, 18, 0, 0], [0, 5, 25, 0], [0, 0, 0, 9]]
    statistics = study(confusion, counts=[3, 13, 30, 52])
    guards = guard_scores(tmp_path)
    limits = [
        *model_findings(statistics, "m"),
        *guard_findings(guards, HAYASHI.grades, coverage=0.9),
    ]
    starts = [
        "5 of 30 Severe photos were sent to skin care",
        "On Very severe photos, m counts 8.0 lesions too few",
        "m gives a lower grade to 5 of the 39 photos that are Severe or Very severe.",
        "m is right on only 18 of the 40 Moderate photos. Its commonest mistake there is Mild.",
        "The model's confidence is 23 points away",
        "The plausible grades hold the true one for only 77.3%",
        "Grades with fewer than 10 test photos: Very severe (9).",
    ]
    found = zip(worst_first(limits), starts, strict=True)
    assert [text[: len(start)] for text, start in found] == starts
    assert guards["referral"]["sensitivity"]["value"] == 34 / 39


@pytest.mark.parametrize(
    ("scale", "referred", "said"),
    [
        ("hayashi", [11, 12, 12, 12], ["11 of the 12 Mild ones"]),
        ("hayashi", [6, 12, 12, 12], []),
        ("iga", [0, 1, 7, 12, 12], ["7 of the 12 Mild ones"]),
        ("pillsbury", [8, 0, 12, 12], ["8 of the 12 Grade 1 ones"]),
    ],
)
def test_it_is_told_when_most_mild_photos_are_referred(scale, referred, said):
    found = referral_findings([(n, 12) for n in referred], "photo", DEFAULTS.scales[scale].grades)
    assert [re.search(": (.*?)[.]", text)[1] for text in worst_first(found)] == said


def test_only_different_ids_are_said_to_share_a_face():
    subjects = {"a1": "a", "a2": "a", "b1": "b", "b2": "b", "c1": "c", "unknown": None}
    groups = [["a1", "a2"], ["a1", "b1"], ["a1", "b1", "b2"], ["c1", "unknown"]]
    audit = {"duplicates": [{"photos": photos} for photos in groups]}
    labels = {photo: {"subject": subject} for photo, subject in subjects.items()}
    assert subjects_of_one_face(audit, labels) == [("a", "b")]


def test_a_faultless_model_on_many_photos_has_no_limits(study):
    statistics = study(np.diag([30] * 4))
    assert not list(model_findings(statistics, "m"))
    assert "Warning" not in headline_table("clinic", statistics)


@pytest.mark.parametrize(
    ("right", "verdict"), [(2, "does not beat"), (3, "does not beat"), (5, "is not clearly better")]
)
def test_a_model_must_clearly_beat_the_commonest_grade(study, right, verdict):
    statistics = study([[right, 9 - right, 0, 0], [0, 6, 0, 0], [0, 5, 0, 0], [0, 0, 0, 0]])
    assert worst_first(model_findings(statistics, "m"))[0].startswith(f"m {verdict}")
    text = headline_table("clinic", statistics)
    assert "\nalways saying Mild  45.0 (" in text
    assert f"Warning: m {verdict}" in text


def test_one_photo_is_said_to_be_too_few(study):
    text = headline_table("clinic", study(np.diag([0, 1, 0, 0])))
    assert "1.000 (too few)" in text
    assert "Warning: Test subjects: only 1." in text


def test_a_grade_that_training_never_saw_comes_first(study):
    statistics = study(np.diag([30, 30, 30, 0]), taught=[0, 1, 2])
    warning = "No training photo is Very severe."
    assert worst_first(model_findings(statistics, "m"))[0].startswith(warning)
    assert f"Warning: {warning}" in headline_table("clinic", statistics)


def test_such_a_grade_is_told_before_anything_trains(study, tmp_path, capsys):
    study(np.diag([4, 4, 4, 0]), taught=[0, 1, 2])
    check_learnable("clinic", HAYASHI, None, tmp_path / "labels", tmp_path / "learnable")
    assert re.findall("has no (.*) photo to train on", capsys.readouterr().out) == ["Very severe"]


def test_shots_of_one_face_count_as_one_subject(study):
    apart, together = (study(np.diag([5] * 4), one_face=f)["test"] for f in ([], range(16)))
    assert (apart["subjects"], together["subjects"]) == (20, 5)
    low = [its["models"]["m"]["metrics"]["accuracy"]["low"] for its in (apart, together)]
    assert low[1] < 0.55 < 0.8 < low[0]


def test_the_headline_is_the_score_without_leaked_photos(study, tmp_path):
    """The first 20 photos are leaked, and all of them are graded rightly."""
    statistics = study(
        [[30, 10, 0, 0], [0, 10, 0, 0], [0, 0, 10, 0], [0, 0, 0, 0]], leaked=range(20)
    )
    accuracy = {
        part: statistics[part]["models"]["m"]["metrics"]["accuracy"]["value"]
        for part in ("test", "with_leaked")
    }
    assert accuracy == pytest.approx({"test": 30 / 40, "with_leaked": 50 / 60})
    assert sum(group["units"] for group in statistics["subgroups"]) == 40
    assert re.findall(r"^m +([\d.]+)", headline_table("c", statistics), re.M) == ["75.0", "83.3"]
    performance = read_card(statistics)["Performance"]
    assert performance.startswith("Accuracy, %: 75.0 (")
    assert "the accuracy is 83.3% (" in performance

    guarded = guard_scores(tmp_path)
    assert guarded["branches"]["guarded"]["accuracy"]["value"] == pytest.approx(30 / 40)


def test_where_every_photo_is_leaked_no_figure_is_called_a_test(study):
    statistics = study(np.diag([10] * 4), leaked=range(40))
    assert (statistics["test"], statistics["with_leaked"]["photos"]) == (None, 40)
    for text in (headline_table("clinic", statistics), " ".join(read_card(statistics).values())):
        assert "There is no test" in text
        assert "100.0" not in text


def test_the_card_gives_skin_tone_by_the_tables_column_or_says_that_it_is_not_known(study):
    statistics = study([[10, 1, 0, 0], [0, 9, 0, 0], [0, 0, 10, 0], [0, 0, 0, 10]])
    by_tone = re.findall(r"(\w+) \(20 subjects\): ([\d.]+)", read_card(statistics)["Skin tone"])
    assert by_tone == [("II", "95.0"), ("VI", "100.0")]
    without = statistics | {"skin_tones": [], "subgroups": []}
    assert read_card(without)["Skin tone"].startswith("Accuracy by skin tone is not known.")


def test_a_released_card_loses_what_it_said_of_estimated_tones_and_of_any_column():
    path = Path(__file__).parents[1] / "released/v2/bundles/framed/model_card.md"
    lower = "Accuracy is lower where HIV is pos: 9.0% (1.0 to 30.0), n = 11. Among many subgroups"
    released = path.read_text(encoding="utf-8").replace(
        "Grades with fewer", f"{lower}, one can be low by chance. Grades with fewer"
    )
    assert all(claim in released for claim in ("Dark (n =", "looks brown or dark", "HIV"))
    card = ModelCard.from_markdown(released)
    assert not re.search(r"\(n =|looks brown|estimated|HIV", str(card))
    assert card.says("Skin tone") == "Accuracy by skin tone is not known."
    assert "Grades with fewer than 10 test photos" in str(card)
    assert len(card.parts) == released.count("\n## ")


def test_only_an_altered_copy_of_acne04_is_called_one():
    whole = {"listed": 1457, "absent": [], "photo_size": None, "subjects": None}
    text = describe_origin("acne04", "acne04", None, whole)
    assert "ICCV 2019" in text
    assert "benchmark" not in text
    text = describe_origin(
        "acne04", "acne04", None, whole | {"absent": ["a"], "photo_size": [640, 640]}
    )
    assert "lacks 1 of the 1457 listed photos and has every photo at 640×640" in text
    assert describe_origin("leeds", "own", "One clinic.", whole).endswith(
        "leeds. Source: One clinic."
    )
