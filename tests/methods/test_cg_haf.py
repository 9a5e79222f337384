import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy, norm
from sklearn.linear_model import LogisticRegression

from acnegrade.boxes import Boxes
from acnegrade.methods.cg_haf.stack import Stack, StackInputs, selection_gate, stack_inputs
from acnegrade.methods.global_head.network import GlobalLoss, GlobalNetwork
from acnegrade.methods.loop import UNKNOWN_COUNT
from helpers import DEFAULTS, HAYASHI, changed, config_with

CG_HAF = DEFAULTS.models["cg_haf"]


def build(**changes):
    torch.manual_seed(0)
    settings = changed(CG_HAF.global_head, width=8, dropout=0, **changes)
    return GlobalLoss(GlobalNetwork(6, 4, settings), HAYASHI, settings)


def test_the_loss_is_its_formula():
    model, faces = build(), torch.randn(2, 3, 6)
    # The second photo has no count, and the third's means another grade than its label.
    grades, counts = torch.tensor([1, 2, 0]), torch.tensor([7, UNKNOWN_COUNT, 90])
    loss = model(*faces, grades, counts).item()
    with torch.no_grad():
        hidden, logits = model.head(faces[0])
        direct, by_count = softmax(logits.numpy(), 1), softmax(model.count(hidden).numpy(), 1)
        taught = softmax(model.teacher(faces[1]).logits.numpy(), 1)
    bells = np.array([norm(centre, 3).pdf(range(65)) for centre in (7, 64)])
    bells /= bells.sum(axis=1, keepdims=True)
    targets = np.vstack([np.add.reduceat(bells[0], [0, 6, 21, 51]), np.eye(4)[[2, 0]]])
    summed = np.add.reduceat(by_count, [0, 6, 21, 51], axis=1)
    expected = (
        -(targets * np.log(direct)).sum(1).mean()
        + 0.5 * entropy(bells, by_count[[0, 2]], axis=1).mean()
        + 0.5 * (entropy(direct, summed, axis=1) + entropy(summed, direct, axis=1)).mean() / 2
        + 0.5 * entropy(taught, direct, axis=1).mean()
    )
    assert loss == pytest.approx(expected, rel=1e-4)


def test_the_teacher_follows_its_student_slowly():
    model, faces, zero = build(), torch.randn(2, 1, 6), torch.zeros(1, dtype=torch.long)
    before = model.teacher.classify.bias.clone()
    model.head.classify.bias.data += 1
    model(*faces, zero, zero)
    torch.testing.assert_close(model.teacher.classify.bias, before + 0.01)


def test_the_twelve_features_by_hand():
    boxes = Boxes.of([[0, 0, 0.1, 0.2, 0.8]] + [[0, 0, 0.1, 0.1, 0.2]] * 5)
    chances = np.array([[0.1, 0.2, 0.3, 0.4]] * 2)
    inputs = stack_inputs(chances, [boxes, boxes[:0]], HAYASHI, CG_HAF.stack)
    expected = [[*chances[0], 0, 1, 0, 0, 6 / 65, 0.3, 0.8, 0.07], [*chances[0], 1, *[0] * 7]]
    np.testing.assert_allclose(inputs.values, expected, rtol=1e-6)
    models = config_with(ablate=["cg_haf"]).models
    stacks = [models[f"cg_haf.{name}"].stack for name in ("f0", "f1", "f2", "f3", "local")]
    assert [len(stack_inputs(chances[:1], [boxes], HAYASHI, s).names) for s in stacks] == [
        4,
        8,
        9,
        11,
        8,
    ]


@pytest.mark.parametrize("present", [[0, 1, 2, 3], [1, 3]])
def test_the_stack_is_scikit_learns_also_where_grades_are_absent(present):
    rng = np.random.default_rng(0)
    grades = rng.choice(present, 60)
    inputs = StackInputs(list("abc"), rng.normal(size=(60, 3)) + grades[:, None], rng.random(60))
    expected = LogisticRegression(class_weight="balanced").fit(inputs.values, grades)
    found = Stack.fit(inputs, grades, 4, conditioned=False).probabilities(inputs)
    np.testing.assert_allclose(found[:, present], expected.predict_proba(inputs.values), atol=1e-6)


@pytest.mark.parametrize("conditioned", [False, True])
def test_contributions_add_up_to_how_a_photos_logits_differ_from_anothers(conditioned):
    rng = np.random.default_rng(0)
    inputs = StackInputs(list("abc"), rng.normal(size=(40, 3)), rng.random(40))
    stack = Stack.fit(inputs, np.arange(40) % 4, 4, conditioned)
    logits = np.log(stack.probabilities(inputs))
    logits -= logits.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(
        stack.contributions(inputs).sum(2), logits - logits.mean(0), atol=1e-9
    )


@pytest.mark.parametrize(
    ("candidate", "passed"),
    [([0, 0, 0, 2, 3], True), ([0, 0, 0, 1, 3], False), ([1, 1, 1, 2, 3], False)],
)
def test_the_selection_gate_refuses_a_better_candidate_that_misses_a_severe_case(candidate, passed):
    gate = selection_gate(
        np.eye(4)[[0, 1, 1, 2, 3]], np.eye(4)[candidate], np.array([0, 0, 0, 2, 3])
    )
    assert gate["passed"] == passed
