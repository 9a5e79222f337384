import math

import numpy as np
import pytest
import torch

from acnegrade.boxes import Boxes
from acnegrade.detectors.density.maps import boxes_from_map, target_map
from acnegrade.detectors.density.network import DensityHead, DensityMap, density_loss, mean_map

BOXES = Boxes.of([[0.1, 0.6, 0.16, 0.68, 1], [0.7, 0.2, 0.78, 0.25, 1], [0, 0, 0.06, 0.06, 1]])


def a_head():
    torch.manual_seed(0)
    head = DensityHead(torch.randn(8), torch.rand(8) + 0.5, tokens=36, width=4, finer=2)
    torch.nn.init.normal_(head.context.weight)
    return head


def test_a_map_sums_to_its_count_and_gives_its_boxes_back():
    lesions, log_size = target_map(BOXES, 40)
    assert lesions.sum() == pytest.approx(3)
    assert BOXES.iou(boxes_from_map(lesions, log_size, most=9)).max(axis=1).min() > 0.75
    assert len(boxes_from_map(lesions, log_size, most=2)) == 2


def test_a_finer_map_parts_two_lesions_under_one_token():
    pair = Boxes.of([[0.3, 0.3, 0.325, 0.325, 1], [0.375, 0.375, 0.4, 0.4, 1]])
    lesions, log_size = target_map(pair, 10, finer=4)
    assert (lesions.shape, log_size.shape) == ((40, 40), (10, 10, 2))
    assert pair.iou(boxes_from_map(lesions, log_size, most=9)).max(axis=1).min() > 0.9


def test_no_lesions_and_lesions_on_one_spot_are_counted():
    assert len(boxes_from_map(*target_map(BOXES[:0], 10), most=9)) == 0
    assert len(boxes_from_map(*target_map(BOXES[np.zeros(4, int)], 10), most=9)) == 4


def test_the_head_standardises_its_tokens():
    head, tokens = a_head(), torch.randn(2, 6, 6, 8)
    expected = head(tokens, tokens.mean((1, 2))).lesions
    standard = (tokens - head.mean) / head.spread
    head.mean, head.spread = torch.zeros(8), torch.ones(8)
    torch.testing.assert_close(head(standard, standard.mean((1, 2))).lesions, expected)


def test_every_parameter_gets_a_gradient_and_the_truth_has_the_least_loss():
    head, tokens = a_head(), torch.randn(1, 6, 6, 8)
    true = DensityMap(*(torch.from_numpy(part)[None] for part in target_map(BOXES, 6, 2)))
    density_loss(head(tokens, tokens.mean((1, 2))), true, 1).backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in head.parameters())
    wrong = [1.2 * true.lesions, 0.8 * true.lesions, true.lesions.flip(2)]
    least = density_loss(true, true, 1)
    assert all(density_loss(true._replace(lesions=each), true, 1) > least for each in wrong)


def test_encoders_and_heads_are_averaged_on_the_first_grid():
    def head(factor):
        return lambda tokens, _: DensityMap(
            factor * tokens[..., 0], torch.zeros(*tokens.shape[:3], 2)
        )

    fine, coarse = torch.zeros(8, 8, 1), torch.zeros(4, 4, 1)
    fine[2, 1], coarse[3, 3] = 2, 2
    found = mean_map([fine, coarse], [[head(1), head(3)], [head(1)]])
    assert found.lesions[2, 1].item() == pytest.approx(4 / 2)
    assert found.lesions[5:, 5:].sum().item() == pytest.approx(2 / 2)
    assert found.log_size[0, 0, 0].item() == pytest.approx(math.log(2) / 2)
