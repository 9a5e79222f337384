"""Adaptive facial skin segmentation: a skin mask from chroma thresholds."""

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.photos import Pixels, resized, shrunk
from acnegrade.config.schema import Mask

MASK_SIDE = 512  # masks are stored on one square grid, whatever the photo's shape

Alpha = NDArray[np.uint8]  # (MASK_SIDE, MASK_SIDE): 255 on skin, 0 off it


def skin_mask(pixels: Pixels, settings: Mask) -> Alpha:
    if settings.mode == "none":
        return np.full((MASK_SIDE, MASK_SIDE), 255, np.uint8)
    ycrcb = cv2.cvtColor(shrunk(pixels, settings.max_side), cv2.COLOR_RGB2YCrCb)
    lower, upper = np.array([(0, 255), settings.cr, settings.cb]).T.copy()
    skin = cv2.inRange(ycrcb, lower, upper)
    skin = cv2.morphologyEx(skin, cv2.MORPH_OPEN, np.ones((settings.opening,) * 2, np.uint8))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * settings.dilation + 1,) * 2)
    skin = cv2.dilate(skin, disc)
    if settings.mode == "afss_filled":
        outlines, _ = cv2.findContours(skin, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(skin, outlines, -1, (255,), cv2.FILLED)
    if settings.feather:
        skin = cv2.GaussianBlur(skin, (0, 0), settings.feather)
    return resized(np.asarray(skin, np.uint8), MASK_SIDE, MASK_SIDE)


def masked(pixels: Pixels, mask: Alpha, background: int) -> Pixels:
    """The photo's skin over a plain grey."""
    height, width, _ = pixels.shape
    alpha = resized(mask, width, height)[..., None] / np.float32(255)
    return np.asarray(np.rint(alpha * pixels + (1 - alpha) * background), np.uint8)
