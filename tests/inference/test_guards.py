"""Calibration, conformal sets, the shift monitor and the quality flags."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.special import softmax
from sklearn.datasets import load_sample_image

from acnegrade.cohorts.demo_faces import SKIN_TONES
from acnegrade.features.augmentation import scaled
from acnegrade.features.quality import measure
from acnegrade.features.window import Window
from acnegrade.inference.calibration import (
    Conformal,
    TemperatureScaling,
    break_ties,
    plausible_grades,
)
from acnegrade.inference.guards import (
    ANSWER,
    GLOBAL,
    LEAST_SHARPNESS,
    LEAST_SHARPNESS_AUGMENTED,
    FoldGuards,
    apply_guards,
    face_refusals,
    photo_refusals,
)
from acnegrade.inference.monitor import ShiftMonitor, Signals
from acnegrade.methods.prediction import Prediction
from helpers import a_face


def simulated(rng, photos, sharpened=1):
    logits = -1.5 * (np.arange(4) - rng.uniform(-0.5, 3.5, (photos, 1))) ** 2
    grades = (softmax(logits, axis=1).cumsum(axis=1) < rng.random((photos, 1))).sum(axis=1)
    return softmax(sharpened * logits, axis=1), grades


def test_the_temperature_undoes_overconfidence():
    probabilities, grades = simulated(np.random.default_rng(0), 3000, sharpened=2)
    assert TemperatureScaling.fit(probabilities, grades).temperature == pytest.approx(2, rel=0.1)


def test_a_grade_that_the_model_never_saw_does_not_flatten_its_other_answers():
    probabilities, grades = simulated(np.random.default_rng(0), 12)
    unseen = np.vstack([probabilities, *[softmax([0, 1, 2, -30])] * 2])
    with_them = unseen, np.append(grades, [3, 3])
    assert TemperatureScaling.fit(*with_them) == TemperatureScaling.fit(probabilities, grades)
    assert 3 in plausible_grades(break_ties(unseen[-1]), Conformal.fit(*with_them, 0.9).thresholds)


def biased(rng, photos):
    """An overconfident model that seldom dares to say Severe."""
    probabilities, grades = simulated(rng, photos, 3)
    weighted = probabilities * [1, 1, 0.02, 1]
    return weighted / weighted.sum(axis=1, keepdims=True), grades


def test_each_grade_is_covered_and_the_severe_are_referred_as_often_as_promised():
    rng, covered, referred = np.random.default_rng(0), [[], [], [], []], []
    for _ in range(120):
        conformal = Conformal.fit(*biased(rng, 400), 0.9)
        for row, grade in zip(*biased(rng, 250), strict=True):
            covered[grade].append(grade in plausible_grades(break_ties(row), conformal.thresholds))
            referred += [conformal.rank_among_severe(row) > 0.05] * int(grade >= 2)
    assert min(map(np.mean, covered)) > 0.89
    assert np.mean(covered[2]) < 0.925  # the others are also covered by being the likeliest
    assert np.mean(referred) == pytest.approx(0.95, abs=0.01)


def test_a_count_rule_that_errs_by_one_grade_does_not_find_every_grade_plausible():
    said, grades = np.repeat([0, 1, 1, 2, 3], 40), np.repeat([0, 1, 2, 2, 3], 40)
    answers = 0.02 + 0.92 * np.eye(4)
    conformal = Conformal.fit(answers[said], grades, 0.9)
    sets = [plausible_grades(break_ties(row), conformal.thresholds) for row in answers]
    assert sets == [[0], [1, 2], [2], [2, 3]]
    assert [conformal.rank_among_severe(row) > 0.03 for row in answers] == [False, True, True, True]


def test_few_severe_photos_do_not_have_everyone_referred():
    conformal = Conformal([0] * 4, severe_chances=[0.2, 0.6, 0.9])
    ranks = [conformal.rank_among_severe(np.array([1 - p, 0, p, 0])) for p in (0.1, 0.3, 0.95)]
    assert ranks == [0, 2 / 4, 1]


def test_a_set_has_no_gaps_and_too_few_photos_promise_nothing():
    assert plausible_grades(np.array([0.05, 0.5, 0.05, 0.4]), 0.3) == [1, 2, 3]
    assert plausible_grades(np.array([0.3, 0.35, 0.3, 0.05]), 0.9) == [1]
    assert Conformal.fit(*simulated(np.random.default_rng(0), 8), 0.9).thresholds == [0] * 4


def observed(rng, photos, drift=0.0, scale=0.0):
    """The sick are rare, lie far out in the embedding, and have denser boxes."""
    burden = rng.gamma(4, 0.55, photos)
    embeddings = rng.normal(size=(photos, 40)) * (1 + 0.1 * burden[:, None])
    embeddings[:, 0] += 3 * burden
    embeddings[:, 20:] += drift
    boxes = {
        "box_density": 2 * burden + rng.normal(0, 0.3, photos),
        "lesion_scale": rng.normal(scale, 0.1, photos),
    }
    return Signals(burden, {"face": embeddings}, boxes)


def test_the_monitor_flags_shifts_and_not_the_sickest(tmp_path):
    rng = np.random.default_rng(0)
    fitted = ShiftMonitor.fit(observed(rng, 1000), np.arange(1000) % 10, 0.04)
    monitor = ShiftMonitor.load(tmp_path / "gaussians", fitted.save(tmp_path / "gaussians"))

    def flagged(seen):
        return np.max(list(monitor.excess(seen).values()), axis=0) > 1

    usual = observed(rng, 5000)
    assert 0.02 < flagged(usual).mean() < 0.06
    assert flagged(usual)[usual.burden > np.quantile(usual.burden, 0.9)].mean() < 0.08
    assert flagged(observed(rng, 300, drift=2)).mean() > 0.9
    assert flagged(observed(rng, 300, scale=-0.6)).mean() > 0.9


def test_a_monitor_of_worsened_views_has_one_limit_and_lets_such_views_pass():
    rng = np.random.default_rng(0)
    burden = rng.uniform(0, 4, 1000)
    plain = rng.normal(0, 1 + burden[:, None] / 8, (1000, 32))  # clear faces are more alike
    worsened = rng.normal(0, 2, (1000, 2, 32))
    seen = Signals(burden, {"tokens": plain}, {}, {"tokens": worsened})
    monitor = ShiftMonitor.fit(seen, np.arange(1000) % 10, 0.04)

    def flagged(spread, burden):
        new = np.random.default_rng(1).normal(0, spread, (2000, 32))
        return monitor.excess(Signals(np.full(2000, burden), {"tokens": new}, {}))["tokens"] > 1

    assert flagged(2, burden=0).tolist() == flagged(2, burden=4).tolist()
    assert 0.005 < flagged(2, burden=0).mean() < 0.03  # 1% of all views, of which these are 2 in 3
    assert flagged(4, burden=0).mean() > 0.95


def refused(image):
    pixels = np.asarray(image)
    return photo_refusals(measure(pixels), *pixels.shape[1::-1])


@pytest.mark.parametrize("tone", range(len(SKIN_TONES)))
def test_no_skin_tone_is_refused_whole_or_close_up(tone):
    for seed in range(3):
        face = Image.fromarray(a_face(seed, tone, size=512))
        assert refused(face) == refused(face.crop((110, 140, 350, 400))) == []


def a_page(paper):
    page = Image.new("RGB", (420, 512), paper)
    lines = "\n".join(["Please take this leaflet with you to every visit at the clinic."] * 26)
    ImageDraw.Draw(page).multiline_text((30, 30), lines, "black", ImageFont.load_default(13))
    return page


def test_what_is_no_usable_face_is_refused():
    face = Image.fromarray(a_face(0, size=512))
    cases = [
        ("blank", Image.new("RGB", (300, 300), SKIN_TONES[4])),
        ("blank", Image.new("RGB", (300, 300), "grey")),
        ("text", a_page("white")),
        ("text", a_page((245, 232, 210))),
        ("no_skin", load_sample_image("china.jpg")[:, :512]),
        ("blurred", face.filter(ImageFilter.GaussianBlur(8))),
        ("too_dark", face.point(lambda level: level // 12)),
        ("too_bright", face.point(lambda level: level * 2)),
        ("too_small", face.resize((150, 160))),
    ]
    assert [flag in refused(image) for flag, image in cases] == [True] * len(cases)


def in_a_garden(face):
    """With the face's window."""
    scene = Image.fromarray(load_sample_image("china.jpg")).resize((1280, 854))
    scene.paste(face, (700, 300))
    return scene, Window(700, 300, *face.size)


def test_a_sharp_background_does_not_hide_a_blurred_face():
    face = Image.fromarray(a_face(0, size=512))
    assert face_refusals(*in_a_garden(face), LEAST_SHARPNESS) == []
    scene, window = in_a_garden(face.filter(ImageFilter.GaussianBlur(6)))
    assert "blurred" not in refused(scene)
    assert face_refusals(scene, window, LEAST_SHARPNESS_AUGMENTED) == ["blurred"]
    scene, _ = in_a_garden(face.filter(ImageFilter.GaussianBlur(8)))
    loose = Window(620, 200, 654, 654)  # the same blur for its size, and some of the garden
    assert face_refusals(scene, loose, LEAST_SHARPNESS_AUGMENTED) == ["blurred"]


def test_a_face_of_few_pixels_is_refused_in_a_large_photo():
    face = Image.fromarray(a_face(0))
    assert face_refusals(*in_a_garden(face.resize((150, 150))), 0) == ["small_face"]
    assert face_refusals(*in_a_garden(face.resize((170, 170))), 0) == []


def test_a_face_in_blue_light_has_skin_and_a_grey_one_has_none():
    face, window = Image.fromarray(a_face(0, tone=0)), Window(-20, -20, 440, 440)
    blue, grey = scaled(face, 0.6, 1, 1.4), face.convert("L").convert("RGB")
    assert refused(blue) == ["no_skin"]
    assert face_refusals(blue, window, LEAST_SHARPNESS) == []
    assert face_refusals(grey, window, LEAST_SHARPNESS) == ["no_skin"]


FUSED, WHOLE_FACE = np.array([0.05, 0.05, 0.1, 0.8]), np.array([0.1, 0.7, 0.1, 0.1])


@pytest.mark.parametrize(
    ("version", "unusual", "grade"),
    [(2, None, 3), (2, "lesion_scale", 1), (2, "face", 3), (1, "face", 1)],
)
def test_the_gate_closes_only_where_the_whole_face_can_still_be_trusted(version, unusual, grade):
    conformal = dict.fromkeys([ANSWER, GLOBAL], Conformal([0.5] * 4, [])) if version == 2 else {}
    calibrations = dict.fromkeys([ANSWER, GLOBAL], TemperatureScaling(1, 0.5))
    guards = FoldGuards(100, calibrations, conformal, ShiftMonitor({}, {}))
    excess = {name: 2 if name == unusual else 0 for name in ("face", "lesion_scale")}
    prediction = Prediction("a", FUSED, global_probabilities=WHOLE_FACE, excess=excess)
    verdict = apply_guards([prediction], [guards], None, falls_back=True)
    assert (verdict.grade, verdict.plausible) == (grade, [grade])
