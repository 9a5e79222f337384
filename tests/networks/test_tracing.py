"""A graph that was traced on one input gives torch's answers on others."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from acnegrade.features.timm_encoder import TimmEncoder
from acnegrade.methods.lens_grf.network import FusionNetwork, InputSizes, saved_fusion
from acnegrade.networks.in_onnx import OnnxNetwork
from acnegrade.networks.tracing import write_graph
from acnegrade.runtime import Runtime
from acnegrade.store.heads import save_heads
from helpers import HAYASHI, MODEL, changed, noise

CPU = torch.device("cpu")


def assert_survives(network, inputs, tmp_path, tolerance):
    write_graph(network, [its[:1] for its in inputs], graph := tmp_path / "a.onnx")
    for exported, original in zip(OnnxNetwork(graph, 1)(*inputs), network(*inputs), strict=True):
        assert original.any()
        np.testing.assert_allclose(exported, original, atol=tolerance * np.abs(original).max())
    for path in tmp_path.glob("a.onnx*"):
        path.unlink()


@pytest.mark.parametrize(
    "changes", [{}, {"pooling": "mean", "gate": False}, {"appearance": False, "residual": False}]
)
def test_fusion_takes_any_number_of_lesions(changes, tmp_path):
    spec = changed(MODEL, fusion=changed(MODEL.fusion, width=16, heads=2, **changes))
    torch.manual_seed(0)
    network = FusionNetwork(sizes := InputSizes(8, 6, 5), HAYASHI, 0.08, spec.fusion, shortcut=True)
    save_heads(tmp_path / "heads", {0: network}, {"sizes": sizes, "shortcut": True})
    rng, counts = np.random.default_rng(0), np.array([3, 0, 1, 5, 400], np.int32)
    present = (np.arange(5) < counts[:, None])[..., None]
    face = [rng.random((5, width), np.float32) for width in (8, 4)]
    looks, places = (rng.random((5, 5, width), np.float32) * present for width in (6, 5))
    fusion = saved_fusion(tmp_path / "heads", spec, HAYASHI, CPU)[0]
    assert_survives(fusion, [*face, looks.astype(np.float16), places, counts], tmp_path, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "size", "arguments"),
    [
        ("test_convnext", 64, {}),
        ("test_resnet", 64, {}),
        ("vit_small_patch16_dinov3", 64, {"embed_dim": 48, "depth": 2}),
        ("swinv2_tiny_window8_256", 256, {"embed_dim": 12, "depths": (1, 2, 1, 1)}),
    ],
)
def test_encoders_give_their_embeddings_tokens_and_maps(architecture, size, arguments, tmp_path):
    torch.manual_seed(0)
    weights = tmp_path / "model.safetensors"
    save_file(timm.create_model(architecture, **arguments).state_dict(), weights)
    described = {"architecture": architecture, "arguments": arguments, "source": ""}
    described |= {"mean": [0.5] * 3, "std": [0.5] * 3, "antialias": True}
    encoder = TimmEncoder(described, weights, size, "fp32", Runtime(tmp_path, "cpu", 1))
    images = np.stack([noise(seed, size, size) for seed in range(2)])
    for network in (encoder.embedding(), encoder.tokens([1, 2])):
        assert_survives(network, [images], tmp_path, 2e-3)
    pooled, features = encoder.embedding()(images)
    if architecture.startswith("test_"):
        assert_survives(encoder.activation(), [features, pooled.astype(np.float32)], tmp_path, 1e-3)
