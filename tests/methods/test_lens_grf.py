import math

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

from acnegrade.methods.global_head.network import GlobalNetwork, GlobalOutput
from acnegrade.methods.lens_grf.network import (
    FusionNetwork,
    InputSizes,
    LesionSet,
    summary,
    uncertainty,
)
from acnegrade.methods.loop import UNKNOWN_COUNT
from acnegrade.scale import Scale
from helpers import HAYASHI, MODEL, changed

COUNTS = torch.tensor([0, 3, 16, 70])
GRADES = torch.tensor([0, 0, 1, 2])


def build(scale=HAYASHI, **changes):
    torch.manual_seed(0)
    return FusionNetwork(
        InputSizes(768, 512, 16), scale, MODEL.prior_smoothing, changed(MODEL.fusion, **changes)
    ).eval()


def inputs(grades=4):
    torch.manual_seed(1)
    present = torch.arange(16) < COUNTS[:, None]
    return GlobalOutput(torch.randn(4, 768), torch.randn(4, grades)), LesionSet(
        torch.randn(4, 16, 512), torch.rand(4, 16, 5), present, COUNTS
    )


def test_the_fused_evidence_has_the_published_size():
    assert build().fuse[0].in_features == 1104


@pytest.mark.parametrize("gradients", [False, True])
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
    model, (anchor, lesions) = build().train(training), inputs()
    assert not torch.equal(model(anchor, lesions).logits, anchor.logits)
    torch.nn.init.constant_(model.gate[2].bias, -math.inf)
    assert torch.equal(model(anchor, lesions).logits, anchor.logits)


OFF = [{name: False} for name in ("appearance", "summary", "prior", "gate", "residual")]


@pytest.mark.parametrize("changes", [{}, {"pooling": "mean"}, *OFF])
@pytest.mark.parametrize("scale", [HAYASHI, Scale(grades=list("abcde"))])
def test_every_parameter_gets_a_gradient(scale, changes):
    model = build(scale, **changes).train()
    model.loss(model(*inputs(len(scale.grades))), GRADES, COUNTS).backward()
    for name, parameter in model.named_parameters():
        assert 0 < parameter.grad.abs().sum() < math.inf, name


def test_each_ablation_takes_out_its_part():
    anchor, lesions = inputs()
    other_looks = LesionSet(-lesions.embedding, lesions.geometry, lesions.present, COUNTS)
    blind, ungated, joined = build(appearance=False), build(gate=False), build(residual=False)
    assert torch.equal(blind(anchor, lesions).logits, blind(anchor, other_looks).logits)
    assert ungated(anchor, lesions).gate.tolist() == [1] * 4
    assert [build(**{part: False}).fuse[0].in_features for part in ("summary", "prior")] == [
        1040,
        1100,
    ]
    torch.nn.init.zeros_(joined.residual[2].weight)
    torch.testing.assert_close(joined(anchor, lesions).logits, joined.residual[2].bias.expand(4, 4))


def test_the_packed_blocks_equal_torchs_transformer_on_padded_sets():
    ours, (_, lesions) = build().lesion_set, inputs()
    density = (COUNTS.clamp(max=65) / 65).view(4, 1, 1).expand(4, 16, 1)
    tokens = ours.token(
        torch.cat([ours.appearance(lesions.embedding), lesions.geometry, density], -1)
    )
    tokens = torch.cat([ours.seed.expand(4, 1, -1), tokens], 1)
    for block in ours.blocks:
        layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, 0, "gelu", batch_first=True)
        layer.self_attn.in_proj_weight.data = torch.cat(
            [block.query.weight, block.key_value.weight]
        )
        layer.self_attn.in_proj_bias.data = torch.cat([block.query.bias, block.key_value.bias])
        layer.self_attn.out_proj, layer.linear1, layer.linear2 = block.mix, *block.feed[::3]
        tokens = layer(
            tokens, src_key_padding_mask=torch.nn.functional.pad(~lesions.present, (1, 0))
        )
    torch.testing.assert_close(ours(lesions), tokens[:, 0], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("pooling", ["attention", "mean"])
def test_the_gpus_way_which_keeps_the_padding_gives_the_same(pooling):
    class AsIfOnGpu(torch.Tensor):
        is_cpu = False

    model, (_, lesions) = build(pooling=pooling).lesion_set, inputs()
    padded = LesionSet(
        lesions.embedding, lesions.geometry, lesions.present.as_subclass(AsIfOnGpu), COUNTS
    )
    torch.testing.assert_close(model(padded).as_subclass(torch.Tensor), model(lesions))


def test_every_parameter_of_the_global_head_gets_a_gradient():
    head = GlobalNetwork(768, 4, MODEL.global_head)
    torch.nn.functional.cross_entropy(head(torch.randn(4, 768)).logits, GRADES).backward()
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
