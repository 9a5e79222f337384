"""What several test modules build on."""

import struct
from pathlib import Path

import numpy as np
import timm
import torch
import yaml
from PIL import Image
from pillow_heif import register_heif_opener
from safetensors.torch import save_file

from acnegrade.cohorts.demo_faces import draw_appearance, draw_scene
from acnegrade.settings import merge
from acnegrade.workflow.load import load_config

register_heif_opener()  # so that tests can write such photos
ROOT = Path(__file__).parents[1]
SHIPPED = yaml.safe_load((ROOT / "config.yaml").read_text(encoding="utf-8"))


def config_with(**changes):
    return load_config(merge(SHIPPED, changes))


DEFAULTS = config_with()
HAYASHI = DEFAULTS.scales["hayashi"]
MODEL = DEFAULTS.models["lens_grf"]


def changed(settings, **changes):
    return settings.model_copy(update=changes)


def noise(seed, height=48, width=64):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def a_face(seed, tone=4, size=400):
    rng = np.random.default_rng(seed)
    drawing = changed(DEFAULTS.cohorts["demo"].drawing, size=size)
    return np.asarray(draw_scene(draw_appearance(tone, rng), 0.7, 12, drawing, rng)[0])


def save_photo(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def tiff_block(tags):
    """The start of a TIFF or of EXIF. Each tag is its number, type, count and value."""
    entries = b"".join(struct.pack("<HHII", *tag) for tag in tags)
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


def adobe_exif(index="R03"):
    """As a camera writes it: the colour space is `uncalibrated`, and an index names it."""
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: index}}
    return exif.tobytes()


def save_tiny_encoder(path, architecture, seed):
    """Untrained weights for one of timm's toy models, as a local file."""
    torch.manual_seed(seed)
    model = timm.create_model(architecture)
    save_file(model.state_dict(), path)
    return model.eval()


def voc(boxes, size=(64, 48)):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for name, x0, y0, x1, y1 in boxes
    )
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{stated}{objects}</annotation>"
