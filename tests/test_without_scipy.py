"""What grading computes itself, to spare its install SciPy, against SciPy."""

import numpy as np
import pytest
from scipy import ndimage, optimize, special

from acnegrade import odds
from acnegrade.boxes import Boxes, apportion, assign_types
from acnegrade.detectors.density.maps import resize_cubic, resize_linear
from acnegrade.longitudinal.retest import t_limit

ZOOM = {"mode": "nearest", "grid_mode": True}


def test_logits_and_probabilities():
    logits = np.array([[-np.inf, -800, -3, 0], [0.5, 40, 800, 799]])
    np.testing.assert_allclose(odds.expit(logits), special.expit(logits))
    np.testing.assert_allclose(odds.softmax(logits), special.softmax(logits, axis=1))
    np.testing.assert_allclose(odds.log_softmax(logits), special.log_softmax(logits, axis=1))
    shares = np.array([1e-9, 0.3, 1 - 1e-9])
    np.testing.assert_allclose(odds.logit(shares), special.logit(shares))


@pytest.mark.parametrize("side", [1, 2, 7, 48])
def test_splines(side):
    values = np.random.default_rng(0).random((side, side))
    expected = ndimage.zoom(values, 4, **ZOOM)
    np.testing.assert_allclose(resize_cubic(values, 4 * side), expected, atol=1e-12)


@pytest.mark.parametrize(("side", "cells"), [(32, 48), (48, 32), (5, 5), (1, 3)])
def test_linear_resampling(side, cells):
    maps = np.random.default_rng(0).random((side, side, 3))
    expected = ndimage.zoom(maps, (cells / side, cells / side, 1), order=1, **ZOOM)
    np.testing.assert_allclose(resize_linear(maps, cells), expected, atol=1e-12)


@pytest.mark.parametrize("freedom", [2, 5, 30, 5000])
def test_students_t(freedom):
    assert t_limit(freedom) == pytest.approx(special.stdtrit(freedom, 0.975), rel=1e-7)


@pytest.mark.parametrize("count", [0, 1, 7, 120])
@pytest.mark.parametrize("size", [1, 2, 3, 6])
def test_types_are_dealt_to_boxes_as_the_best_assignment_deals_them(count, size):
    rng, types = np.random.default_rng([count, size]), list("abcdef"[:size])
    for _ in range(10):
        chances, weights = rng.dirichlet(np.ones(size), count), rng.dirichlet(np.full(size, 0.5))
        places = np.repeat(np.arange(size), apportion(count, weights))
        best = places[optimize.linear_sum_assignment(-np.log(chances[:, places] + 1e-9))[1]]
        typed = assign_types(Boxes.of(np.ones((count, 5))), chances, types, weights)
        assert typed.lesion_type.tolist() == [types[kind] for kind in best]
