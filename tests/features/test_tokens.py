import errno
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import zarr
from torch.nn.functional import layer_norm
from transformers import Dinov2Model

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo
from acnegrade.cohorts.scan import scan
from acnegrade.errors import UserError
from acnegrade.features.framing import Crop, crop_photos
from acnegrade.features.pretrained import fetch_encoder
from acnegrade.features.tokens import embed_tokens, input_size
from acnegrade.features.window import Window
from acnegrade.jobs import EncoderWeightsJob, TokensJob
from acnegrade.runtime import Runtime, _processor_has
from acnegrade.store.arrays import Arrays
from helpers import DEFAULTS, a_face, changed, noise, save_photo, save_tiny_encoder

JOB = TokensJob(size=64, precision="fp32", layers=None, tile=None)


def tokens(at, pixels, weights, architecture=None, **settings):
    save_photo(at / "photos/a.png", pixels)
    scan(at / "photos", at / "cache").write(at / "scan")
    fetch_encoder(
        EncoderWeightsJob(weights=str(weights), architecture=architecture), at / "weights"
    )
    runtime = Runtime(at / "cache", "cpu", 1)
    embed_tokens(changed(JOB, **settings), runtime, at / "scan", at / "weights", at / "out")
    return Arrays(at / "out", "tokens").one("tokens", "a.png").astype(np.float32)


def tiny(at, pixels, architecture="test_vit", **settings):
    save_tiny_encoder(at / "a.safetensors", architecture, seed=0)
    return tokens(at, pixels, at / "a.safetensors", architecture, **settings)


@pytest.mark.slow
def test_dinov2s_tokens_agree_with_the_transformers_model(tmp_path):
    """At the size of a shipped tile, for which the position embeddings are resampled."""
    weights, pixels = DEFAULTS.encoders["dense"].weights, a_face(0, size=320)[:224, :224]
    name, revision = weights.split("@")
    standard = (pixels / 255 - timm.data.IMAGENET_DEFAULT_MEAN) / timm.data.IMAGENET_DEFAULT_STD
    with torch.no_grad():
        model = Dinov2Model.from_pretrained(name, revision=revision)
        batch = torch.tensor(standard).float().permute(2, 0, 1)[None]
        hidden = model(batch, output_hidden_states=True).hidden_states[8][0, 1:]
    expected = layer_norm(hidden, hidden.shape[1:]).reshape(16, 16, -1)
    found = tokens(tmp_path, pixels, weights, size=224, layers=(8,))
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_each_tile_is_encoded_by_itself_and_in_its_place(tmp_path):
    pixels = noise(0, 64, 64)
    tiled, corner = tiny(tmp_path, pixels, tile=32), tiny(tmp_path, pixels[:32, 32:], size=32)
    np.testing.assert_allclose(tiled[:2, 2:], corner, atol=0.01)


def test_a_cnns_stages_lie_side_by_side_on_the_finest_grid(tmp_path):
    pixels = noise(0, 64, 64)
    fine, coarse, both = (
        tiny(tmp_path, pixels, "test_resnet", layers=n) for n in [(3,), (4,), (3, 4)]
    )
    assert (fine.shape[1], coarse.shape[1]) == (8, 4)
    assert both.shape == (8, 8, fine.shape[2] + coarse.shape[2])
    assert np.array_equal(both[..., : fine.shape[2]], fine)
    with pytest.raises(UserError, match="does not fit its `layers`"):
        tiny(tmp_path, pixels, "test_resnet", layers=(9,))


def test_a_declared_lesion_size_sets_the_number_of_tiles():
    crops = crop_photos([Photo("", "", "", 4000, 3000)], {}, 64)
    job = changed(JOB, size=448, tile=224, lesion_pixels=32)
    assert input_size(changed(job, lesion_size=100), crops, {}) == 5 * 224
    with pytest.raises(UserError, match="over the limit of 4096"):
        input_size(changed(job, lesion_size=4), crops, {})


@pytest.mark.parametrize(
    ("face", "lesion", "side"),
    [
        (3000, 300, 448),
        (3000, 100, 448),
        (3000, 50, 896),
        (1500, 50, 448),
        (700, 5, 672),
        (3000, 9, 1344),
    ],
)
def test_small_boxes_enlarge_the_face_until_they_fill_a_token(face, lesion, side, capsys):
    crop = Crop.from_window(Photo("a", "", "", 4000, 3000), Window(0, 0, face, face), 448)
    job = changed(JOB, size=448, tile=224, lesion_pixels=21)
    assert input_size(job, [crop], {"a": Boxes.of([[0, 0, lesion, lesion, 1]])}) == side
    assert ("only 4 pixels wide" in "".join(capsys.readouterr())) == (lesion == 9)


def test_bf16_is_refused_where_the_processor_lacks_it(tmp_path, monkeypatch):
    monkeypatch.setattr("acnegrade.runtime._processor_has", lambda _: False)
    with pytest.raises(UserError, match="which this processor lacks"):
        tiny(tmp_path, noise(0, 64, 64), precision="bf16")


@pytest.mark.skipif(not _processor_has("bf16"), reason="this processor has no bf16")
def test_bf16_gives_close_values_under_a_recipe_of_its_own(tmp_path):
    exact, quick = (tiny(tmp_path, noise(0, 64, 64), precision=p) for p in ("fp32", "bf16"))
    assert 0 < np.abs(exact - quick).mean() < 0.03


@pytest.mark.slow
def test_dinov2_in_int8_stays_close_and_is_cached_apart(tmp_path):
    weights, pixels = DEFAULTS.encoders["dense"].weights, a_face(0, size=320)[:224, :224]
    exact, quick = (
        tokens(tmp_path, pixels, weights, size=224, layers=(4,), precision=precision)
        for precision in ("fp32", "int8")
    )
    assert 0.01 < np.linalg.norm(quick - exact) / np.linalg.norm(exact) < 0.1


@pytest.mark.parametrize(
    ("features", "architecture", "expected"),
    [
        ("avx2", "test_vit", "int8"),
        ("avx2 avx512_vnni avx512_bf16", "test_vit", "int8"),
        ("avx2 avx512_vnni avx512_bf16 amx_bf16", "test_vit", "bf16"),
        ("asimd", "test_vit", "fp32"),
        ("avx2", "test_resnet", "fp32"),
        ("avx2 avx512_bf16", "test_resnet", "bf16"),
    ],
)
def test_the_recipe_names_what_auto_came_to(
    tmp_path, monkeypatch, features, architecture, expected
):
    monkeypatch.setattr("acnegrade.runtime._processor_has", features.__contains__)
    tiny(tmp_path, noise(0, 32, 32), architecture, size=32, precision="auto")
    assert Arrays(tmp_path / "out", "tokens").facts["recipe"][0]["precision"] == expected


@pytest.mark.parametrize("skin", [(224, 172, 150), (70, 45, 35)])
def test_only_tiles_with_no_skin_are_taken_to_be_grey(tmp_path, skin):
    pixels = np.full((64, 64, 3), (40, 90, 200), np.uint8)
    pixels[:28, :28] = pixels[40:48, 40:48] = skin
    painted = pixels.copy()
    painted[:32, 32:] = painted[32:, :32] = 128
    skipping = tiny(tmp_path, pixels, tile=32, skip_skinless=True)
    np.testing.assert_allclose(skipping, tiny(tmp_path, painted, tile=32), atol=0.01)
    assert np.abs(skipping - tiny(tmp_path, pixels, tile=32)).max() > 0.1


def test_a_photo_in_which_no_skin_is_found_is_encoded_whole(tmp_path):
    pixels = np.full((64, 64, 3), (40, 90, 200), np.uint8)
    skipping, whole = (tiny(tmp_path, pixels, tile=32, skip_skinless=s) for s in (True, False))
    assert np.array_equal(skipping, whole)


def test_a_study_shares_the_caches_files_and_outlives_them(tmp_path):
    grid = tiny(tmp_path, noise(0, 64, 64))
    [chunk] = (tmp_path / "out/tokens").glob("c*")
    [cached] = (tmp_path / "cache/v1/tokens").glob("*/*.zarr/c*")
    assert chunk.samefile(cached)
    shutil.rmtree(tmp_path / "cache")
    assert np.array_equal(zarr.open_group(tmp_path / "out")["tokens"][0], grid)


def test_where_no_link_can_be_made_the_tokens_are_copied(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    linked = tiny(tmp_path, noise(0, 64, 64))
    monkeypatch.setattr(Path, "hardlink_to", refuse)
    assert np.array_equal(tiny(tmp_path, noise(0, 64, 64)), linked)
    assert [chunk.stat().st_nlink for chunk in (tmp_path / "out/tokens").glob("c*")] == [1]
