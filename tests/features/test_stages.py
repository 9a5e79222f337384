"""Features from the cache, against features computed directly."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from acnegrade.boxes import Boxes
from acnegrade.cohorts.scan import scan
from acnegrade.features.embeddings import embed_faces, embed_lesions
from acnegrade.features.masks import make_masks
from acnegrade.features.pretrained import fetch_encoder
from acnegrade.jobs import EncoderWeightsJob, FacesJob, PatchesJob
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays
from acnegrade.store.tables import write_boxes
from helpers import DEFAULTS, changed, noise, save_photo, save_tiny_encoder

MIRROR = changed(DEFAULTS.augmentation, views=1, flip=1, rotation=0, brightness=0, contrast=0)
PHOTOS = {"skin.png": noise(0, 512, 512) // 16 + np.uint8([200, 160, 130]), "wall.png": noise(1)}
PHOTOS["skin.png"][:, :200] = (90, 120, 170)
PHOTOS["wall.png"][..., 0] = 0
PHOTOS["wall.png"][..., 2] = 255


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.runtime = Runtime(folder / "cache", "cpu", 1)
        for name, pixels in PHOTOS.items():
            save_photo(folder / "photos" / name, pixels)
        scan(folder / "photos", folder / "cache").write(folder / "scan")
        self.model = save_tiny_encoder(folder / "a.safetensors", "test_vit", seed=0)
        job = EncoderWeightsJob(weights=str(folder / "a.safetensors"), architecture="test_vit")
        fetch_encoder(job, folder / "encoder")

    @torch.no_grad()
    def directly(self, pixels):
        image = Image.fromarray(pixels).resize((160, 160), Image.Resampling.BILINEAR)
        batch = torch.tensor(np.asarray(image)).permute(2, 0, 1)[None] / 127.5 - 1
        return self.model.forward_features(batch)[0, 0].numpy()

    def faces(self):
        at = self.folder
        make_masks(
            DEFAULTS.masks["afss"], Runtime(at / "cache", "cpu", 2), at / "scan", at / "masks"
        )
        job = FacesJob(size=160, precision="fp32", augmentation=MIRROR)
        embed_faces(job, self.runtime, at / "scan", at / "masks", at / "encoder", at / "faces")
        return Arrays(at / "faces", "faces")

    def lesions(self, boxes, cache="cache"):
        at = self.folder
        write_boxes(
            at / "boxes", {"rater": {"wall.png": Boxes.of(boxes), "skin.png": Boxes.of()}}, "rater"
        )
        job = PatchesJob(
            rater=None,
            precision="fp32",
            confidence=0.1,
            max_lesions=3,
            size=160,
            augmentation=MIRROR,
        )
        runtime = Runtime(at / cache, "cpu", 1)
        embed_lesions(job, runtime, at / "scan", at / "boxes", at / "encoder", at / "lesions")
        store = Arrays(at / "lesions", "lesions")
        return {n: store.many(n, list(PHOTOS)) for n in ("embedding", "geometry", "count")}


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_cached_faces_agree_with_direct_ones_cold_and_warm(bench):
    skin = np.zeros((512, 512), np.uint8)
    skin[:, 200 - 6 :] = 255
    alpha = cv2.GaussianBlur(skin, (0, 0), 2)[..., None] / 255
    blended = np.rint(alpha * PHOTOS["skin.png"] + (1 - alpha) * 128).astype(np.uint8)
    cold = bench.faces().one("embedding", "skin.png")
    expected = [bench.directly(blended), bench.directly(blended[:, ::-1])]
    np.testing.assert_allclose(cold, expected, atol=3e-3)
    assert np.array_equal(bench.faces().one("embedding", "skin.png"), cold)


def test_a_mask_that_keeps_almost_nothing_is_flagged(bench):
    assert bench.faces().many("little_skin", list(PHOTOS)).tolist() == [False, True]


def test_cached_patches_agree_with_direct_ones_cold_and_warm(bench):
    boxes = [(2, 4, 12, 20, 0.5), (30, 8, 50, 28, 0.9), (0, 0, 9, 9, 0.05)]
    cold = bench.lesions(boxes)
    crops = [PHOTOS["wall.png"][8:28, 30:50], PHOTOS["wall.png"][4:20, 2:12]]
    expected = [[bench.directly(crop[:, ::step]) for crop in crops] for step in (1, -1)]
    np.testing.assert_allclose(cold["embedding"][1, :, :2], expected, atol=3e-3)
    assert cold["geometry"][1, :, 0, 0].tolist() == [40 / 64, 24 / 64]
    assert cold["count"].tolist() == [0, 2]
    assert not cold["embedding"][0].any()
    np.testing.assert_equal(bench.lesions(boxes), cold)


def test_the_order_of_boxes_changes_nothing_before_truncation(bench):
    tied = [(x, y, x + 8, y + 8, 1.0) for x in (0, 20, 40) for y in (0, 20)]
    expected = bench.lesions(tied)
    assert expected["count"].tolist() == [0, 6]
    for seed in range(3):
        shuffled = np.random.default_rng(seed).permutation(tied).tolist()
        np.testing.assert_equal(bench.lesions(shuffled, cache=f"cache{seed}"), expected)
