import numpy as np
import torch
from scipy.special import expit

from acnegrade.detectors.density.network import Thresholds
from helpers import HAYASHI


def test_it_starts_as_the_cumulative_logit_at_the_scales_limits():
    at_most = expit(8 * (np.log([6.5, 21.5, 51.5]) - np.log(1 + 12)))
    losses = Thresholds.from_scale(HAYASHI).loss(torch.full((4,), 12.0), torch.arange(4)).detach()
    np.testing.assert_allclose(np.exp(-losses), np.diff(at_most, prepend=0, append=1), rtol=1e-4)


def test_a_sum_that_is_far_out_is_still_pulled_towards_its_grade():
    sums = torch.tensor([1e6, 0], requires_grad=True)
    Thresholds.from_scale(HAYASHI).loss(sums, torch.tensor([1, 3])).sum().backward()
    assert sums.grad.sign().tolist() == [1, -1]
