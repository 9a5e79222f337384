"""Our framing and suppression, against Ultralytics' own predictor and against an export."""

import numpy as np
import pytest
import torch

from acnegrade.detectors.yolo.detect import TrainedYolo
from acnegrade.detectors.yolo.network import open_model, save_plain, ultralytics
from acnegrade.networks.network import recorded
from acnegrade.networks.tracing import empty_weights, write_graph
from acnegrade.runtime import Runtime
from helpers import DEFAULTS, changed, noise

pytestmark = pytest.mark.slow

SPEC = changed(DEFAULTS.detectors["yolo"], confidence_floor=0.01, nms_iou=0.3, max_boxes=12)
IMAGES = [(noise(0, 77, 120), 120), (noise(1, 192, 101), 192)]  # the first is rescaled


def checkpoint(architecture, path):
    """Untrained, but with statistics that let an image reach its outputs."""
    torch.set_num_threads(1)  # the statistics vary with the threads, and with them near ties
    torch.manual_seed(0)
    model = open_model(architecture)
    for layer in model.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    for scores in getattr(model.model.model[-1], "cv3", ()):
        scores[-1].bias.data[:] = -3
    with torch.no_grad():
        model.model.train()(torch.rand(4, 3, 192, 192))
    torch.save({"model": model.model.eval(), "train_args": {}}, path)
    return path


@pytest.mark.parametrize("architecture", ["yolo12n.yaml", "yolo26n.yaml", "yolov8n-p6.yaml"])
def test_it_finds_what_ultralytics_finds_and_so_does_its_export(architecture, tmp_path):
    weights, runtime = checkpoint(architecture, tmp_path / "model.pt"), Runtime(tmp_path, "cpu", 1)
    ours, theirs = TrainedYolo(weights, [], runtime), open_model(weights)
    with_nms = {"end2end": False} if "end2end" in ultralytics().utils.DEFAULT_CFG_DICT else {}
    with recorded() as calls:
        found = [ours.predict(pixels, side, SPEC) for pixels, side in IMAGES]
    for (pixels, side), rows in zip(IMAGES, found, strict=True):
        limits = {"conf": 0.01, "iou": 0.3, "max_det": 12, "agnostic_nms": True, **with_nms}
        [result] = theirs.predict(pixels[..., ::-1].copy(), imgsz=side, device="cpu", **limits)
        assert len(rows) > 1
        np.testing.assert_allclose(rows, result.boxes.data.numpy(), atol=1e-4)

    save_plain(weights, plain := tmp_path / "model.safetensors")
    for network, example in calls.items():
        write_graph(network.build(), example, network.graph_beside(plain))
    empty_weights(plain)
    exported = TrainedYolo(plain, [], runtime)
    for (pixels, side), rows in zip(IMAGES, found, strict=True):
        np.testing.assert_allclose(exported.predict(pixels, side, SPEC), rows, atol=0.05)
