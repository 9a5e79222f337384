import json
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.nn.functional import layer_norm
from transformers import (
    AutoModel,
    Dinov2Config,
    Dinov2WithRegistersConfig,
    ViTImageProcessorPil,
    ViTModel,
)

from acnegrade.errors import UserError
from acnegrade.features.encoder import DESCRIPTION_FILE, StoredEncoder
from acnegrade.features.pretrained import fetch_encoder
from acnegrade.jobs import EncoderWeightsJob
from acnegrade.runtime import Runtime
from acnegrade.store.records import write_record
from helpers import DEFAULTS, noise, save_tiny_encoder


def embed(tmp_path, weights, pixels, architecture=None):
    job = EncoderWeightsJob(weights=str(weights), architecture=architecture)
    fetch_encoder(job, tmp_path / "stored")
    encoder = StoredEncoder(tmp_path / "stored", len(pixels), "fp32", Runtime(tmp_path, "cpu", 2))
    [embedding] = encoder.embed([pixels])
    return embedding


def normalised(pixels, mean, std):
    return torch.tensor((pixels / 255 - mean) / std, dtype=torch.float32).permute(2, 0, 1)[None]


@pytest.mark.slow
@pytest.mark.parametrize("size", [224, 96])
@torch.no_grad()
def test_the_converted_vit_agrees_with_the_transformers_model(tmp_path, size):
    weights, pixels = DEFAULTS.encoders["face"].weights, noise(0, size, size)
    name, revision = weights.split("@")
    inputs = ViTImageProcessorPil.from_pretrained(name, revision=revision)(
        pixels, do_resize=False, return_tensors="pt"
    )
    model = ViTModel.from_pretrained(name, revision=revision, add_pooling_layer=False)
    expected = model(**inputs, interpolate_pos_encoding=True).last_hidden_state[0, 0].numpy()
    np.testing.assert_allclose(embed(tmp_path, weights, pixels), expected, rtol=1e-3, atol=1e-4)


@torch.no_grad()
def test_a_hub_resnet_agrees_with_timms_own_loading(tmp_path):
    weights, pixels = DEFAULTS.encoders["patch"].weights, noise(0, 80, 80)
    model = timm.create_model(f"hf-hub:{weights}", pretrained=True, num_classes=0).eval()
    expected = model(normalised(pixels, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))[0].numpy()
    np.testing.assert_allclose(embed(tmp_path, weights, pixels), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("architecture", ["test_vit", "test_convnext"])
@torch.no_grad()
def test_a_local_folder_is_read_with_its_own_preprocessing(tmp_path, architecture):
    model = save_tiny_encoder(tmp_path / "model.safetensors", architecture, seed=0)
    statistics = {"mean": [0.1, 0.2, 0.3], "std": [0.9, 0.8, 0.7]}
    config = {"architecture": architecture, "pretrained_cfg": statistics}
    (tmp_path / "config.json").write_text(json.dumps(config))
    pixels = noise(0, 160, 160)
    expected = model.forward_head(model.forward_features(normalised(pixels, **statistics)), True)
    np.testing.assert_allclose(embed(tmp_path, tmp_path, pixels), expected[0], rtol=1e-3, atol=1e-4)


def test_a_pytorch_checkpoint_gives_what_its_safetensors_twin_gives(tmp_path):
    model = save_tiny_encoder(tmp_path / "a.safetensors", "test_resnet", seed=0)
    torch.save({"state_dict": model.state_dict()}, tmp_path / "a.pth")
    first, second = (
        embed(tmp_path, tmp_path / name, noise(0, 64, 64), "test_resnet")
        for name in ("a.safetensors", "a.pth")
    )
    assert first.any()
    assert np.array_equal(first, second)


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        ("test_resnet", "do not fit test_resnet"),
        ("no_such_net", "timm has no model `no_such_net`"),
        (None, "set the encoder's `architecture`"),
    ],
)
def test_weights_for_another_model_are_an_error(tmp_path, architecture, message):
    save_tiny_encoder(tmp_path / "a.safetensors", "test_vit", seed=0)
    with pytest.raises(UserError, match=message):
        embed(tmp_path, tmp_path / "a.safetensors", noise(0, 64, 64), architecture)
    assert not (tmp_path / "stored").exists()


@pytest.mark.parametrize("name", ["a.safetensors", "a.pth"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("<html>Not found</html>")
    with pytest.raises(UserError, match=f"{name}: not a readable file of weights"):
        embed(tmp_path, tmp_path / name, noise(0, 64, 64), "test_vit")


def built(architecture, tensors, size, **arguments):
    description = {
        "architecture": architecture,
        "arguments": arguments,
        "source": "",
        "mean": [0.5] * 3,
        "std": [0.5] * 3,
    }
    with tempfile.TemporaryDirectory() as folder:
        write_record(Path(folder, DESCRIPTION_FILE), "encoder", description)
        encoder = StoredEncoder(Path(folder), size, "fp32", Runtime(Path(), "cpu", 1))
    with patch("acnegrade.features.timm_encoder.read_tensors", return_value=tensors):
        encoder.load()
    return encoder


@pytest.mark.slow
def test_the_papers_convnext_builds_and_runs():
    with torch.device("meta"):
        shapes = timm.create_model("convnextv2_large").state_dict()
    tensors = {name: torch.tensor(0.01).expand(its.shape) for name, its in shapes.items()}
    [embedding] = built("convnextv2_large", tensors, 64).embed([noise(0, 64, 64)])
    assert embedding.shape == (1536,)
    assert embedding.all()


def test_the_activation_map_of_a_cnn_is_its_weighted_feature_map():
    torch.manual_seed(0)
    model, pixels = timm.create_model("test_resnet").eval(), noise(0, 128, 128)
    weights = torch.randn(model.num_features)
    found = built("test_resnet", model.state_dict(), 128).activation_map(
        pixels, lambda _: weights[None].numpy()
    )
    features = model.forward_features(normalised(pixels, 0.5, 0.5))[0].detach()
    expected = torch.einsum("c,chw->hw", weights, features).clamp(min=0) / 16
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_activation_map_of_a_vit_is_that_of_the_tokens_before_its_last_block():
    torch.manual_seed(0)
    model, pixels = timm.create_model("test_vit", num_classes=0).eval(), noise(0, 160, 160)
    weights, seen = torch.randn(model.num_features), []
    model.blocks[-1].register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    [gradient] = torch.autograd.grad(model(normalised(pixels, 0.5, 0.5))[0] @ weights, seen)
    expected = (seen[0][0, 1:] @ gradient[0, 1:].mean(0)).detach().clamp(min=0).view(10, 10)
    encoder = built("test_vit", model.state_dict(), 160)
    found = encoder.activation_map(pixels, lambda _: weights[None].numpy())
    assert expected.any()
    np.testing.assert_allclose(found, expected, atol=1e-3 * expected.max())


def test_a_batch_that_runs_out_of_memory_is_halved():
    tensors, images = (
        timm.create_model("test_resnet").state_dict(),
        [noise(n, 32, 32) for n in range(5)],
    )
    encoder = built("test_resnet", tensors, 32)
    expected = list(encoder.embed(images))

    def small_memory(_, given):
        if len(given[0]) > 2:
            raise torch.OutOfMemoryError

    encoder.load()._network.conv1.register_forward_pre_hook(small_memory)
    np.testing.assert_allclose(list(encoder.embed(images)), expected, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("swiglu", [False, True])
@pytest.mark.parametrize(
    ("registers", "size"),
    [(None, 56), (None, 28), (None, 84), (0, 56), (0, 28), (4, 56), (4, 28), (4, 84)],
)
@torch.no_grad()
def test_each_dinov2_agrees_with_the_transformers_model(tmp_path, registers, size, swiglu):
    shape = {"hidden_size": 44, "num_hidden_layers": 2, "num_attention_heads": 2}
    shape |= {"image_size": 56, "patch_size": 14, "use_swiglu_ffn": swiglu}
    if registers is None:
        config = Dinov2Config(**shape)
    else:
        config = Dinov2WithRegistersConfig(**shape, num_register_tokens=registers)
    torch.manual_seed(0)
    model = AutoModel.from_config(config).eval()
    for parameter in model.parameters():  # registers and biases start at zero
        parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(tmp_path)
    statistics = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(statistics))
    pixels = noise(0, size, size)
    expected = model(normalised(pixels, 0.5, 0.5), output_hidden_states=True)
    found = embed(tmp_path, tmp_path, pixels)
    np.testing.assert_allclose(found, expected.last_hidden_state[0, 0], atol=3e-3)
    encoder = StoredEncoder(tmp_path / "stored", size, "fp32", Runtime(tmp_path, "cpu", 2))
    patches = layer_norm(expected.hidden_states[1][0, 1 + (registers or 0) :], [44])
    np.testing.assert_allclose(encoder.token_grid(pixels, [1]).reshape(-1, 44), patches, atol=3e-3)


@pytest.mark.parametrize(
    ("architecture", "size", "refusal"),
    [
        ("test_vit", 72, "mine.size: .* patches of 16 pixels, so of 72 it would miss up to 8 .*80"),
        ("test_convnext", 80, "patches of 32 pixels, so of 80 it would miss up to 16 "),
        ("test_vit", 80, ""),
        ("test_convnext", 96, ""),
        ("test_resnet", 75, ""),
    ],
)
def test_a_size_that_crops_the_photo_is_refused(tmp_path, architecture, size, refusal):
    torch.manual_seed(0)
    tensors = timm.create_model(architecture).state_dict()
    save_file(tensors, weights := tmp_path / "bare.safetensors")
    job = EncoderWeightsJob(weights=str(weights), architecture=architecture, name="mine", size=size)
    with pytest.raises(UserError, match=refusal) if refusal else nullcontext():
        fetch_encoder(job, tmp_path / "stored")

    pixels, framed = noise(0, size, size), noise(0, size, size)
    framed[-2:] = framed[:, -2:] = 0
    arguments = {"dynamic_img_size": False} if architecture == "test_vit" else {}
    plain, changed = built(architecture, tensors, size, **arguments).embed([pixels, framed])
    if architecture != "test_convnext":  # whose blocks look a little beyond the last whole patch
        assert np.array_equal(plain, changed) == bool(refusal)


@torch.no_grad()
def test_swinv2s_grid_is_the_output_of_its_stage():
    arguments = {"embed_dim": 12, "depths": (2, 2, 2, 2)}
    model = timm.create_model("swinv2_tiny_window8_256", **arguments).eval()
    pixels = noise(0, 256, 256)
    stages = model.layers[:2](model.patch_embed(normalised(pixels, 0.5, 0.5)))
    encoder = built("swinv2_tiny_window8_256", model.state_dict(), 256, **arguments)
    grid = encoder.token_grid(pixels, [2])
    assert grid.shape == (32, 32, 24)
    np.testing.assert_allclose(grid, layer_norm(stages[0], [24]), atol=3e-3)


@torch.no_grad()
def test_dinov3_runs_at_another_size_than_its_own():
    architecture, arguments = "vit_small_patch16_dinov3", {"embed_dim": 48, "depth": 2}
    model, pixels = timm.create_model(architecture, **arguments).eval(), noise(0, 64, 64)
    encoder = built(architecture, model.state_dict(), 64, **arguments)
    [embedding] = encoder.embed([pixels])
    np.testing.assert_allclose(embedding, model(normalised(pixels, 0.5, 0.5))[0], atol=3e-3)
    assert encoder.token_grid(pixels, [2]).shape == (4, 4, 48)
    with pytest.raises(UserError, match="does not fit its `size`"):
        list(built(architecture, model.state_dict(), 72, **arguments).embed([noise(0, 72, 72)]))
