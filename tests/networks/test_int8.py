import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from acnegrade.networks.tracing import TracedNetwork, to_int8


def in_int8(layer, tokens):
    to_int8(module := nn.Sequential(layer))
    return next(TracedNetwork(lambda x: [module(x)], module, torch.device("cpu"))(tokens))


def test_a_token_with_huge_values_costs_the_others_no_precision():
    torch.manual_seed(0)
    layer, tokens = nn.Linear(64, 32), torch.randn(2, 10, 64)
    tokens[:, 0] *= 1000
    tokens[:, 1] = 0
    expected = layer(tokens).detach().numpy()
    errors = np.linalg.norm(in_int8(layer, tokens.numpy()) - expected, axis=-1)
    assert (errors < 0.03 * np.linalg.norm(expected, axis=-1)).all()


def test_the_largest_products_do_not_overflow():
    layer = nn.Linear(64, 32, bias=False)
    nn.init.ones_(layer.weight)
    np.testing.assert_allclose(in_int8(layer, np.ones((1, 8, 64), np.float32)), 64, rtol=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lists the mapped files.")
def test_no_deleted_file_stays_mapped(tmp_path, monkeypatch):
    """Windows refuses to delete a file that is mapped."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    to_int8(module := nn.Sequential(nn.Linear(512, 512), nn.LayerNorm(512)))
    network = TracedNetwork(lambda x: [module(x)], module, torch.device("cpu"))
    next(network(np.ones((1, 8, 512), np.float32)))
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
