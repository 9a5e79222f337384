"""Trains the head for regions on drawn heads alone. That takes over a minute, once for a cache."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from safetensors.numpy import save
from torch import nn
from torch.nn import functional

from acnegrade.cohorts.demo_faces import draw_appearance, draw_face, draw_spots
from acnegrade.features.augmentation import relit
from acnegrade.features.drawn_heads import Head, Picture, pose
from acnegrade.features.encoder import GREY, StoredEncoder
from acnegrade.features.framing_fit import clutter
from acnegrade.features.region_finder import FIRST_SKIN, LAYERS, SIZE
from acnegrade.features.regions import PARTS
from acnegrade.store.cache import cached_model, recipe_folder

Example = tuple[NDArray[Any], ...]  # a picture's tokens, and the parts and places that it shows

HEADS, VIEWS, FLAT_FACES = 100, 3, 60
CLOSE_UPS = 0.3  # the share of heads that are also shown close up
DRAWN = 320  # pixels a side, of which every fifth is a label
HIDDEN, STEPS, BATCH, RATE = 96, 1500, 8, 5e-3
DROPOUT, SHIFT = 0.4, 0.3  # of whole channels, since real photos differ from drawn ones throughout
UNIT = 5  # cm


def draw_heads() -> Iterator[Picture]:
    for number in range(HEADS):
        rng = np.random.default_rng(number)
        head = Head.random(rng, spots=int(rng.exponential(200)))
        for _ in range(VIEWS):
            tilt = rng.uniform(-180, 180) if rng.random() < 0.08 else rng.normal(0, 11)
            placed = pose(rng.uniform(-95, 95), rng.normal(0, 12), tilt, rng.normal((0, 1), 2))
            room = np.asarray(clutter(rng).resize((DRAWN, DRAWN)), np.float32)
            yield (picture := head.draw(placed, rng.uniform(15, 34), room, rng))
        if rng.random() < CLOSE_UPS:
            yield _close_up(picture, rng)


def _close_up(picture: Picture, rng: np.random.Generator) -> Picture:
    """Enlarge some of the face, since a network that never met bare skin may take it for a wall."""
    centre = rng.choice(np.argwhere(picture.parts >= FIRST_SKIN))
    offsets = np.linspace(-1, 1, DRAWN) * DRAWN * rng.uniform(0.08, 0.2)
    rows, columns = (centre[:, None] + offsets).astype(int).clip(0, DRAWN - 1)
    pixels, parts, places = (layer[np.ix_(rows, columns)] for layer in picture)
    return Picture(np.asarray(cv2.blur(pixels, (5, 5))), parts, places)


def draw_flat_faces() -> Iterator[Picture]:
    """Draw the demo's faces, and label them as heads that are turned a little."""
    for number in range(FLAT_FACES):
        rng = np.random.default_rng([2, number])
        look, turn = draw_appearance(number % 10, rng), rng.uniform(-1, 1)
        face, skin = draw_face(look, turn, DRAWN, rng)
        draw_spots(face, skin, int(rng.exponential(20)) % 70, 3, rng)
        face += rng.normal(0, 2, (*skin.shape, 1))
        rows, columns = np.mgrid[: len(skin), : skin.shape[1]]
        left, right, bottom = columns[skin].min(), columns[skin].max(), rows[skin].max()
        radius = (right - left) / 2
        x, y = (columns - left) / radius - 1, 1 - (bottom - rows) * 0.82 * look.breadth / radius
        off, is_within = x - 0.28 * turn, np.hypot(x, y) < 1
        rules = {
            "none": np.where(is_within, ~skin & (y < -0.6), (y < 0.8) | (np.abs(x) > 0.5)),
            "neck": ~is_within,
            "lips": ~skin & (y > 0.33),
            "nose": (y > -0.25) & (y < 0.3) & (np.abs(off - 0.07 * turn) < 0.17),
            "eye": np.hypot((np.abs(off) - 0.36 * look.features[0]) / 2, y + 0.2) < 0.1,
            "forehead": y < -0.22,
            "chin": (y > 0.3) & (np.abs(off) < 0.35),
        }
        parts = np.select(list(rules.values()), list(map(PARTS.index, rules)), PARTS.index("cheek"))
        sunk, angle = 5 * off**2, np.radians(-15 * turn)
        places = [(7.3 * off - sunk * np.sin(angle)) / np.cos(angle), 9.5 * (y + 0.2), 9 - sunk]
        layers = np.dstack([face - GREY, parts, *places]).astype(np.float32)
        zoom = rng.uniform(0.75, 1.15)
        shift = (DRAWN - zoom * np.array(skin.shape[::-1])) / 2 + rng.normal(0, 8, 2)
        moved = np.column_stack([zoom * np.eye(2), shift])
        layers = np.asarray(cv2.warpAffine(layers, moved, (DRAWN, DRAWN), flags=cv2.INTER_NEAREST))
        yield Picture(layers[..., :3] + GREY, layers[..., 3].astype(np.int64), layers[..., 4:])


def encode(pictures: Iterable[Picture], encoder: StoredEncoder) -> Iterator[Example]:
    rng = np.random.default_rng(0)
    for pixels, parts, places in pictures:
        image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.2))).resize((SIZE, SIZE))
        tokens = encoder.token_grid(np.asarray(relit(image, rng)), LAYERS)
        yield tokens, parts[2::5, 2::5].clip(min=0), places[2::5, 2::5].copy()


def fit_head(examples: list[Example]) -> dict[str, NDArray[np.float16]]:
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


def trained_head(encoder: StoredEncoder) -> Path:
    """Return the file of the head's weights, which are trained if the cache lacks them."""

    def train(path: Path) -> None:
        examples = list(encode(chain(draw_heads(), draw_flat_faces()), encoder))
        path.write_bytes(save(fit_head(examples)))

    folder = recipe_folder(encoder.runtime.cache, "regions", ["head", encoder.recipe])
    return cached_model(folder, ".safetensors", [], train)
