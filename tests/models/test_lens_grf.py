import math

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

from acnegrade.models.global_head import GlobalHead, uncertainty
from acnegrade.models.lens_grf import UNKNOWN_COUNT, LensGrf
from acnegrade.models.lesion_set import LesionSet, summary
from acnegrade.scale import Scale
from helpers import HAYASHI, MODEL

COUNTS = torch.tensor([0, 3, 16, 70])
GRADES = torch.tensor([0, 0, 1, 2])


def build(scale=HAYASHI):
    torch.manual_seed(0)
    anchor = GlobalHead(768, len(scale.grades), MODEL.global_head)
    return LensGrf(anchor, 512, 16, scale, MODEL.prior_smoothing, MODEL.fusion).eval()


def inputs():
    torch.manual_seed(1)
    present = torch.arange(16) < COUNTS[:, None]
    return torch.randn(4, 768), LesionSet(
        torch.randn(4, 16, 512), torch.rand(4, 16, 5), present, COUNTS
    )


def test_the_fused_evidence_has_the_published_size():
    assert build().fuse[0].in_features == 1104


@pytest.mark.parametrize("gradients", [False, True])  # torch has a separate path for inference
def test_shuffling_lesions_changes_nothing(gradients):
    model, (face, lesions) = build(), inputs()
    order = torch.randperm(16)
    shuffled = LesionSet(
        lesions.embedding[:, order], lesions.geometry[:, order], lesions.present[:, order], COUNTS
    )
    with torch.set_grad_enabled(gradients):
        torch.testing.assert_close(model(face, shuffled), model(face, lesions))


@pytest.mark.parametrize("gradients", [False, True])
def test_the_amount_and_content_of_padding_change_nothing(gradients):
    model, (face, lesions) = build(), inputs()
    present = torch.cat([lesions.present, torch.zeros(4, 5, dtype=torch.bool)], 1)

    def with_junk(values):
        longer = torch.cat([values, values[:, :5]], 1)
        return torch.where(present[..., None], longer, 9 * torch.rand_like(longer))

    padded = LesionSet(with_junk(lesions.embedding), with_junk(lesions.geometry), present, COUNTS)
    with torch.set_grad_enabled(gradients):
        torch.testing.assert_close(model(face, padded), model(face, lesions))


def test_a_lesion_that_is_present_matters():
    model, (face, lesions) = build(), inputs()
    before = model(face, lesions).logits
    lesions.embedding[:, 0] += 3
    assert (model(face, lesions).logits != before).any(1).tolist() == [False, True, True, True]


@pytest.mark.parametrize("training", [False, True])
def test_a_closed_gate_gives_the_global_logits_exactly(training):
    model, (face, lesions) = build(), inputs()
    _, expected = model.anchor(face)
    assert torch.equal(model.train(training)(face, lesions, gate=0).logits, expected)
    assert not torch.equal(model(face, lesions).logits, expected)


@pytest.mark.parametrize("scale", [HAYASHI, Scale(grades=list("abcde"))])
def test_every_trainable_parameter_gets_a_gradient_and_the_anchor_none(scale):
    model = build(scale).train()
    model.loss(model(*inputs()), GRADES, COUNTS).backward()
    for name, parameter in model.named_parameters():
        if name.startswith("anchor."):
            assert parameter.grad is None
        else:
            assert 0 < parameter.grad.abs().sum() < math.inf, name


def test_every_parameter_of_the_global_head_gets_a_gradient():
    head = GlobalHead(768, 4, MODEL.global_head)
    torch.nn.functional.cross_entropy(head(inputs()[0])[1], GRADES).backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in head.parameters())


def test_a_batch_with_no_lesions_and_no_counts_trains():
    model, none = build().train(), torch.zeros(4, dtype=torch.long)
    empty = LesionSet(
        torch.zeros(4, 16, 512), torch.zeros(4, 16, 5), torch.zeros(4, 16).bool(), none
    )
    model.loss(model(inputs()[0], empty), GRADES, none + UNKNOWN_COUNT).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)


def test_the_prior_comes_from_the_count_before_truncation():
    prior = build()(*inputs()).prior
    torch.testing.assert_close(prior, 0.92 * torch.eye(4)[[0, 0, 1, 3]] + 0.02)


@pytest.mark.parametrize(("count", "grade"), [(0, 0), (5, 0), (6, 1), (20, 1), (21, 2), (51, 3)])
def test_hayashis_limits(count, grade):
    assert HAYASHI.grade_of(count) == grade


@torch.no_grad()
def test_the_loss_is_its_formula():
    model = build()
    fused = model(*inputs())
    logits, _, residual, count_logits, prior = (part.double().numpy() for part in fused)
    targets = 0.9 * np.eye(66)[[2, 65, 9]] + 0.1 / 66
    by_grade = np.add.reduceat(softmax(count_logits, axis=1), [0, 6, 21, 51], axis=1)
    expected = (
        -log_softmax(logits, axis=1)[range(4), GRADES.tolist()].mean()
        - 0.15 * (targets * log_softmax(count_logits[:3], axis=1)).sum(1).mean()
        + 0.10 * entropy(prior, by_grade, axis=1).mean()
        + 0.06 * (residual**2).sum(1).mean()
    )
    counts = torch.tensor([2, 80, 9, UNKNOWN_COUNT])
    assert model.loss(fused, GRADES, counts).item() == pytest.approx(expected, rel=1e-5)


def test_the_summary_by_hand():
    geometry = torch.tensor([[0.2, 0.1, 0.1, 0.2, 0.9], [0.3, 0.8, 0.2, 0.2, 0.5], [1, 0, 1, 1, 1]])
    present = torch.tensor([[True, True, False], [False] * 3])
    values = summary(LesionSet(None, geometry.expand(2, 3, 5), present, None), 16)
    expected = [[2 / 16, 0.7, 0.2, 0.9, 0.03, 0.01, 0.04, 1, 0, 0.5], [0] * 10]
    torch.testing.assert_close(values, torch.tensor(expected))


def test_the_uncertainty_by_hand():
    probabilities = [0.1, 0.6, 0.3, 0.0]
    assert uncertainty(torch.tensor([probabilities]))[0].tolist() == pytest.approx(
        [0.6, 0.3, 0.3, entropy(probabilities)]
    )
