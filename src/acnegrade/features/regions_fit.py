"""Trains the shipped head for regions on drawn heads alone, in a few minutes:

python -m acnegrade.features.regions_fit FOLDER_OF_THE_FINDERS_ENCODER
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from safetensors.numpy import save_file
from torch import nn
from torch.nn import functional

from acnegrade.features.augmentation import relit
from acnegrade.features.drawn_heads import Head, pose
from acnegrade.features.encoder import StoredEncoder
from acnegrade.features.framing_fit import clutter
from acnegrade.features.region_finder import LAYERS, SHIPPED_HEAD, SIZE
from acnegrade.features.regions import PARTS
from acnegrade.runtime import Runtime, usable_cores

HEADS, VIEWS = 300, 3
DRAWN = 320  # pixels a side, of which every fifth is a label
HIDDEN, STEPS, BATCH, RATE = 96, 2000, 8, 5e-3
DROPOUT, SHIFT = 0.2, 0.3  # of whole channels, since real photos differ from drawn ones throughout
UNIT = 5  # cm


def draw_examples(encoder: StoredEncoder) -> Iterator[tuple[NDArray[Any], ...]]:
    """Yield each picture's tokens, with the parts and the places that it shows."""
    for number in range(HEADS):
        rng = np.random.default_rng(number)
        head = Head.random(rng, spots=int(rng.exponential(200)))
        for _ in range(VIEWS):
            tilt = rng.uniform(-180, 180) if rng.random() < 0.08 else rng.normal(0, 11)
            placed = pose(rng.uniform(-95, 95), rng.normal(0, 12), tilt, rng.normal((0, 1), 2))
            room = np.asarray(clutter(rng).resize((DRAWN, DRAWN)), np.float32)
            pixels, parts, places = head.draw(placed, rng.uniform(15, 34), room, rng)
            image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
            image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.2)))
            tokens = encoder.token_grid(np.asarray(relit(image.resize((SIZE, SIZE)), rng)), LAYERS)
            yield tokens, parts[2::5, 2::5].clip(min=0), places[2::5, 2::5].copy()


def fit_head(examples: list[tuple[NDArray[Any], ...]]) -> dict[str, NDArray[np.float16]]:
    """Return the weights as `RegionFinder.read` applies them."""
    torch.manual_seed(0)
    tokens, parts, places = (torch.from_numpy(np.stack(a)) for a in zip(*examples, strict=True))
    spread, mean = torch.std_mean(tokens[::4].float(), (0, 1, 2))
    places[..., 0].abs_()
    places = functional.avg_pool2d(places.permute(0, 3, 1, 2), 4) / UNIT
    on_skin = functional.avg_pool2d((parts[:, None] > 0).float(), 4) > 0.9
    first = nn.Conv2d(len(mean), HIDDEN, 1)
    second = nn.Conv2d(HIDDEN, 3 + 4 * len(PARTS), 3, padding=1, padding_mode="replicate")
    network = nn.Sequential(nn.Dropout2d(DROPOUT), first, nn.ReLU(), second)
    optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=STEPS)
    for rows in torch.randint(len(tokens), (STEPS, BATCH)):
        batch = (tokens[rows] - mean) / spread + SHIFT * torch.randn(BATCH, 1, 1, len(mean))
        out = network(batch.permute(0, 3, 1, 2))
        logits = functional.pixel_shuffle(out[:, 3:], 2)
        logits = functional.interpolate(logits, scale_factor=2, mode="bilinear")
        misplaced = ((out[:, :3] - places[rows]).abs() * on_skin[rows]).mean()
        optimiser.zero_grad()
        (functional.cross_entropy(logits, parts[rows]) + 2 * misplaced).backward()
        optimiser.step()
        schedule.step()
    hidden, hidden_bias, last, last_bias = (p.detach().clone() for p in network.parameters())
    hidden = hidden.flatten(1) / spread
    last[:3] *= UNIT
    last_bias[:3] *= UNIT
    weights = {
        "hidden": hidden.T,
        "hidden_bias": hidden_bias - hidden @ mean,
        "out": last.flatten(1).T,
        "out_bias": last_bias,
    }
    return {name: values.half().contiguous().numpy() for name, values in weights.items()}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    dinov2 = StoredEncoder(folder, SIZE, "auto", Runtime(folder, "cpu", usable_cores()))
    save_file(fit_head(list(draw_examples(dinov2))), SHIPPED_HEAD)
