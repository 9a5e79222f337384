"""The training stages, on features whose meaning is known."""

import numpy as np
import pytest
import torch

from acnegrade.boxes import Boxes
from acnegrade.errors import UserError
from acnegrade.methods.counts.model import boosted_table
from acnegrade.methods.global_head.fit import train_global_head
from acnegrade.methods.inputs import GlobalJob
from acnegrade.methods.loop import balanced_chances, shuffled, warm_cosine
from acnegrade.methods.model import run_model
from acnegrade.methods.spec import ModelJob
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.tables import read_table, write_boxes, write_table
from fake_gpu import fake_gpu
from helpers import DEFAULTS, HAYASHI, MODEL, changed

PHOTOS = [f"{number:03d}" for number in range(200)]
GRADES = np.arange(200) % 4
COUNTS = np.array([0, 10, 30, 60])[GRADES]
QUICK = {"epochs": 12, "warmup_epochs": 1, "learning_rate": 0.003, "width": 32, "batch": 16}


def run(at, model, files=("faces", "anchors", "boxes", "lesions"), device="cpu", **changes):
    method = changed(DEFAULTS.models[model], **changes)
    job = ModelJob(name="m", method=method, fold=0, scale=HAYASHI, synthetic=False)
    names = {"anchors": "global_head", "lesions": "patches"}
    given = {names.get(name, name): at / name for name in ("photos", "labels", "splits", *files)}
    fitted = at / "fitted" if method.fitted_file else None
    run_model(job, Runtime(at, device, 1), out=at / "out", fitted=fitted, **given)


def prepare(at, signal, device="cpu", **changes):
    """Faces that show the grade as strongly as `signal`, and counts that give it away."""
    faces = np.random.default_rng(0).normal(size=(200, 2, 8)) + signal * np.eye(8)[GRADES, None]
    splits = ["train"] * 120 + ["validation"] * 40 + ["test"] * 40
    rows = [
        {"photo": photo, "fold": 0, "split": split, "grade": int(grade), "count": int(count)}
        for photo, split, grade, count in zip(PHOTOS, splits, GRADES, COUNTS, strict=True)
    ]
    write_table(at / "splits", "splits", rows)
    write_table(at / "photos", "photos", ({"photo": p, "width": 9, "height": 9} for p in PHOTOS))
    boxes = {p: Boxes.of([[0, 0, 1, 1, 1]] * n) for p, n in zip(PHOTOS, COUNTS, strict=True)}
    write_boxes(at / "boxes", {"yolo": boxes}, "yolo", cap=60)
    write_table(at / "labels", "labels", rows[:160])  # training must not miss the test labels
    face_rows = (
        {"embedding": face, "little_skin": np.asarray(False)} for face in faces.astype("f4")
    )
    write_arrays(at / "faces", "faces", PHOTOS, face_rows)
    blank = {"embedding": np.zeros((2, 3, 4), "f2"), "geometry": np.zeros((2, 3, 5), "f4")}
    lesion_rows = (
        {**blank, "count": np.asarray(count), "lesion_size": np.asarray(1.0)} for count in COUNTS
    )
    write_arrays(at / "lesions", "lesions", PHOTOS, lesion_rows, cap=60)
    runtime = Runtime(at, device, 1)
    head = changed(MODEL.global_head, **{**QUICK, "inner_folds": 1, **changes})
    job = GlobalJob(fold=0, scale=HAYASHI, seeds=[0], head=head)
    inputs = at / "labels", at / "splits", at / "faces"
    train_global_head(job, runtime, *inputs, at / "global", at / "anchors")
    run(at, "global", ["faces", "anchors"])


def predictions(at):
    return [row for row in read_table(at / "out", "predictions") if row["split"] == "test"]


def accuracy(at):
    return np.mean([row["grade"] == GRADES[int(row["photo"])] for row in predictions(at)])


def test_the_global_head_learns_what_faces_show(tmp_path):
    prepare(tmp_path, signal=5)
    assert accuracy(tmp_path) > 0.95


def test_fusion_learns_from_lesions_what_faces_do_not_show(tmp_path):
    prepare(tmp_path, signal=0)
    assert accuracy(tmp_path) < 0.5
    fusion = changed(MODEL.fusion, **{**QUICK, "epochs": 40})
    run(tmp_path, "lens_grf", fusion=fusion)
    assert accuracy(tmp_path) > 0.95
    assert [row["flags"] for row in predictions(tmp_path)[:4]] == [[], [], [], ["detector_at_cap"]]


def test_the_heads_train_on_a_gpu_as_on_the_cpu(tmp_path):
    def probabilities(device):
        (at := tmp_path / device).mkdir()
        aids = DEFAULTS.models["cg_haf"].global_head.model_dump() | QUICK
        prepare(at, 1, device, **aids | {"epochs": 2, "inner_folds": 2})
        run(at, "lens_grf", device=device, fusion=changed(MODEL.fusion, **{**QUICK, "epochs": 2}))
        return [row["probabilities"] for row in predictions(at)]

    with fake_gpu():
        on_gpu = probabilities("mps")
    np.testing.assert_allclose(on_gpu, probabilities("cpu"), atol=1e-4)


def test_the_shortcut_is_tried_only_on_a_small_cohort_with_the_published_schedule():
    published = DEFAULTS.models["lens_grf"].fusion
    assert published.shortcuts(299, HAYASHI) == (False, True)
    assert published.shortcuts(300, HAYASHI) == (False,)
    assert published.shortcuts(50, DEFAULTS.scales["iga"]) == (False,)
    assert changed(published, epochs=5).shortcuts(50, HAYASHI) == (False,)
    assert DEFAULTS.models["lens_grf_published"].fusion.shortcuts(50, HAYASHI) == (False,)


@pytest.mark.parametrize(("shortcut", "learns"), [("auto", True), (False, False)])
def test_the_shortcut_lets_a_few_steps_follow_the_count(tmp_path, shortcut, learns):
    prepare(tmp_path, signal=0)
    few_steps = {"width": 16, "batch": 120, "shortcut": shortcut}
    run(tmp_path, "lens_grf", fusion=changed(DEFAULTS.models["lens_grf"].fusion, **few_steps))
    assert (accuracy(tmp_path) > 0.9) == learns


def test_the_best_validation_epoch_is_kept_not_the_last(tmp_path, caplog):
    with caplog.at_level("INFO", logger="acnegrade"):
        prepare(tmp_path, signal=0, learning_rate=0.03)
    epoch, _, nll = caplog.records[-1].args
    rows = [row for row in read_table(tmp_path / "out", "predictions") if row["split"] != "test"]
    losses = [-np.log(row["probabilities"][GRADES[int(row["photo"])]]) for row in rows]
    assert epoch < QUICK["epochs"]
    assert np.mean(losses) == pytest.approx(nll, rel=1e-4)


def test_the_schedule_warms_up_and_then_falls():
    factors = [warm_cosine(step, warmup=4, total=12) for step in (0, 3, 4, 8, 12)]
    assert factors == pytest.approx([0.25, 1, 1, 0.5, 0])


def test_the_count_rule_counts_boxes_from_the_threshold_up(tmp_path):
    def boxes(*confidences):
        return Boxes.of([(0, 0, 5, 5, c) for c in confidences])

    write_table(
        tmp_path / "splits", "splits", [{"photo": p, "fold": 0, "split": "test"} for p in "abc"]
    )
    found = {"a": boxes(*[0.7] * 6), "b": boxes(*[0.7] * 5, 0.69), "c": boxes()}
    write_table(tmp_path / "labels", "labels", [])
    write_table(tmp_path / "photos", "photos", [])
    write_boxes(tmp_path / "boxes", {"yolo": found}, "yolo")
    run(tmp_path, "count_rule", ["boxes"], confidence=0.7)
    assert [(r["count"], r["grade"]) for r in predictions(tmp_path)] == [(6, 1), (5, 0), (0, 0)]

    write_boxes(tmp_path / "boxes", {"rater": {"a": boxes(), "b": boxes()}}, "rater")
    with pytest.raises(UserError, match=r"there are none for c\."):
        run(tmp_path, "count_rule", ["boxes"], confidence=0.7)


def test_cross_fitted_outputs_do_not_know_their_own_labels(tmp_path):
    """The faces are noise, so only a head that learnt a photo by heart can grade it."""
    right = {}
    for inner_folds in (1, 3):
        prepare(tmp_path, 0, inner_folds=inner_folds, epochs=1, batch=2, width=256, dropout=0)
        logits = Arrays(tmp_path / "anchors", "anchors").many("logits", PHOTOS)[:, 0]
        right[inner_folds] = logits[:120].argmax(-1) == GRADES[:120, None], logits[120:]
    assert right[3][0].mean() < 0.32 < right[1][0].mean()
    np.testing.assert_array_equal(right[1][1], right[3][1])


def test_cg_hafs_aids_still_learn_what_faces_show(tmp_path):
    aids = DEFAULTS.models["cg_haf"].global_head.model_dump(exclude=set(QUICK))
    prepare(tmp_path, signal=5, **aids)
    assert accuracy(tmp_path) > 0.95


def test_balanced_sampling_draws_a_rare_grade_as_often_as_a_common_one():
    torch.manual_seed(0)
    grades = torch.tensor([0] * 1900 + [2] * 100)
    [batch] = shuffled(torch.arange(2000), 1, 2000, balanced_chances(grades))
    assert (grades[batch.rows] == 2).float().mean() == pytest.approx(0.5, abs=0.04)


def test_boosted_trees_find_the_limits_in_the_counts():
    counts = list(range(30)) * 3
    table = boosted_table(counts, [0 if n < 8 else 3 for n in counts], 4)
    assert table.argmax(axis=1).tolist() == [0] * 8 + [3] * 22
