"""One photo: a face with its spots, framed and scaled."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from acnegrade.cohorts.demo.face import HAIR_COLOURS, SKIN_TONES, Canvas, Look, draw_face
from acnegrade.cohorts.demo.spots import LESION_SHARES, Lesion, draw_spots
from acnegrade.config.schema import Drawing

LARGEST_FACE = 1280  # pixels; a larger one is drawn at this size, and enlarged


def a_look(tone: int, rng: np.random.Generator) -> Look:
    hair = HAIR_COLOURS[rng.integers(len(HAIR_COLOURS))]
    return Look(SKIN_TONES[tone], hair, rng.uniform(0.95, 1.08), tuple(rng.uniform(0.8, 1.2, 8)))


def draw_scene(
    look: Look,
    turn: float,
    count: int,
    drawing: Drawing,
    rng: np.random.Generator,
    mix: Sequence[float] = LESION_SHARES,
) -> tuple[Image.Image, list[Lesion]]:
    side = min(round(drawing.size * drawing.framing), LARGEST_FACE)
    face, open_skin = draw_face(look, turn, side, rng)
    lesions = draw_spots(face, open_skin, count, int(rng.integers(0, 7)), rng, mix)
    height, width = round(side / drawing.framing), round(face.shape[1] / drawing.framing)
    # The neck runs out of the frame, so the room is above and beside the head.
    top, left = height - side, int(rng.integers(width - face.shape[1], endpoint=True))
    image = np.full((height, width, 3), face[0, 0])
    image[top:, left : left + face.shape[1]] = face
    image += _grain(height, width, rng)
    photo = Image.fromarray(image.clip(0, 255).astype(np.uint8))
    zoom = drawing.size / height
    if zoom != 1:
        photo = photo.resize((round(width * zoom), drawing.size), Image.Resampling.BICUBIC)
    return photo, [lesion.moved(left, top, zoom) for lesion in lesions]


def _grain(height: int, width: int, rng: np.random.Generator) -> Canvas:
    """Pores and sensor noise: what tells two drawn faces apart, as it does real ones."""
    noise = rng.normal(0, 1, (2, height, width)).astype(np.float32)
    pores = 12 * cv2.GaussianBlur(noise[0], (0, 0), 1.5)
    return np.asarray(pores + 1.5 * noise[1], np.float32)[..., None]
