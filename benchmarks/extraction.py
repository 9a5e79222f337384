"""Cold extraction of face and patch embeddings, with the encoders loaded and the masks made."""

import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from ratios import CONFIG, draw_photos, seconds, show

from acnegrade.boxes import Boxes
from acnegrade.cohorts.scan import scan
from acnegrade.features.augmentation import draw_views
from acnegrade.features.embeddings import face_embeddings, lesion_sets
from acnegrade.features.encoder import StoredEncoder
from acnegrade.features.masks import cached_masks, mask_recipe
from acnegrade.features.pretrained import fetch_encoder
from acnegrade.jobs import EncoderWeightsJob
from acnegrade.runtime import Runtime, keep_freed_memory, usable_cores

PHOTOS, LESIONS = 18, 10
ARCHITECTURES = {"face": "vit_base_patch16_224", "patch": "resnet18"}


def measure(
    at: Path, size: tuple[int, int], encoders: dict[str, StoredEncoder], runtime: Runtime
) -> None:
    draw_photos(at, PHOTOS, size)
    photos, mask = list(scan(at, runtime.cache).photos.values()), CONFIG.masks["afss"]
    masks = dict(zip(photos, cached_masks(photos, mask, runtime, runtime.cache), strict=True))
    views = {photo: draw_views(photo.sha256, CONFIG.augmentation) for photo in photos}
    corners = np.linspace(0.2, 0.7, LESIONS)[:, None] + [0, 0, 0.04, 0.04, 0]
    boxes = {photo: Boxes.of(corners).times(photo.width, photo.height) for photo in photos}
    items, device = (
        [(photo, view) for photo in photos for view in views[photo]],
        runtime.torch_device(),
    )
    face, patch = (
        timm.create_model(name, num_classes=0).eval().to(device) for name in ARCHITECTURES.values()
    )

    def ours() -> None:
        with tempfile.TemporaryDirectory() as cold:
            list(
                face_embeddings(
                    items, masks.__getitem__, mask_recipe(mask), encoders["face"], Path(cold)
                )
            )
            list(lesion_sets(boxes, views, 16, encoders["patch"], Path(cold)))

    @torch.inference_mode()
    def bare() -> None:
        for network, ready in [(face, faces), (patch, patches)]:
            for batch in ready:
                network(batch).cpu()

    @torch.inference_mode()
    def plain() -> None:
        for photo, _ in items:
            image = Image.open(photo.path).convert("RGB")
            crops = [image.crop(box).resize((80, 80)) for box in boxes[photo].corners.tolist()]
            for network, images in [(face, [image.resize((224, 224))]), (patch, crops)]:
                network(
                    torch.tensor(np.stack(images), device=device).permute(0, 3, 1, 2) / 255
                ).cpu()

    faces = torch.rand(len(items), 3, 224, 224, device=device).split(9)
    patches = torch.rand(len(items) * LESIONS, 3, 80, 80, device=device).split(70)
    taken = seconds(ours, 2)
    show(f"{size[0]}×{size[1]}, against the bare forward pass", taken, seconds(bare, 2))
    show(f"{size[0]}×{size[1]}, against a plain timm loop", taken, seconds(plain))


def main() -> None:
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        at, encoders = Path(scratch), {}
        runtime = Runtime(at / "cache", "auto", usable_cores())
        for name in ARCHITECTURES:
            fetch_encoder(EncoderWeightsJob.from_settings(CONFIG.encoders[name]), at / name)
            encoders[name] = StoredEncoder(at / name, CONFIG.encoders[name].size, "fp32", runtime)
            encoders[name].load()
        for size in [(640, 640), (3000, 4000)]:
            measure(at / str(size[0]), size, encoders, runtime)


if __name__ == "__main__":
    main()
