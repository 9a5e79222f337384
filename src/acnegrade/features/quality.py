"""What a photo's pixels say of its fitness for grading.

The measures go by hue and by contrast relative to the surroundings, never by how light the skin is.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.photos import Photo, Pixels, read_photos, resized
from acnegrade.runtime import Runtime
from acnegrade.store.cache import Cache, RecordSegments, cached
from acnegrade.store.records import Record
from acnegrade.store.tables import write_table

SIDE = 512  # photos are measured with their long side shrunk to this
SKIN_HUES = (-35, 52)  # degrees: from the purple of scars and cold light to yellow
SKIN_SATURATIONS = (0.04, 0.8)
ROUGHEST_SKIN = 0.1  # the local SD, as a share of the local brightness
COLOUR_SIDE = 128
LEAST_COLOUR = 0.015  # how far red strays from its trend with green, as a share of the brightness

Grey = NDArray[np.float32]
T = TypeVar("T", bound=np.generic)


def measure_photos(runtime: Runtime, photos: Path, out: Path) -> None:
    cohort = read_photos(photos)
    measures = zip(cohort, cached_quality(cohort, runtime, runtime.cache), strict=True)
    write_table(out, "quality", ({"photo": photo.photo, **found} for photo, found in measures))


def cached_quality(photos: Sequence[Photo], runtime: Runtime, cache: Cache) -> Iterator[Record]:
    def compute(missing: list[Photo]) -> Iterator[Record]:
        return runtime.prefetch(lambda photo: measure(photo.pixels(SIDE)), missing)

    items = [(photo.sha256, photo) for photo in photos]
    return cached(cache, "quality", None, RecordSegments(), items, compute)


def measure(pixels: Pixels, parts: Sequence[Pixels] = ()) -> Record:
    """Measure a photo. With `parts`, its sharpness is that of the least sharp of them."""
    calm = _without_specks(pixels)
    grey, skin = _grey(calm), find_skin(calm)
    darkest, brightest = np.percentile(np.max(cv2.split(calm), axis=0), [0.5, 99.5])
    return {
        "skin": float(skin.mean()),
        "contrast": float((brightest - darkest) / max(brightest, 1)),
        "brightest": float(brightest),
        "burnt": _burnt(calm),
        "sharpness": min(map(measure_sharpness, parts or [pixels])),
        "letters": _letters(grey),
    }


def is_in_colour(pixels: Pixels) -> bool:
    """Tell a colour photo, in any light, from a grey one, even if that was tinted since."""
    small = resized(pixels, COLOUR_SIDE, COLOUR_SIDE)
    red, green, _ = cv2.split(cv2.blur(small.astype(np.float32), (5, 5)))
    trend = np.polyval(np.polyfit(green.ravel(), red.ravel(), 2), green)
    return bool(np.abs(red - trend).mean() > LEAST_COLOUR * green.mean())


def detect_skin(photo: Photo) -> NDArray[np.bool_]:
    return find_skin(_without_specks(photo.pixels(SIDE)))


def _without_specks(pixels: Pixels) -> Pixels:
    return np.asarray(cv2.medianBlur(pixels, 3), np.uint8)


def _grey(pixels: Pixels) -> Grey:
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.float32)


def find_skin(pixels: Pixels) -> NDArray[np.bool_]:
    """Mark where the photo is smooth and has the hue of some skin."""
    colours = cv2.blur(pixels.astype(np.float32) / 255, (5, 5))
    hue, saturation, value = cv2.split(cv2.cvtColor(colours, cv2.COLOR_RGB2HSV))
    hue[hue >= 180] -= 360
    grey = _grey(pixels)
    mean = cv2.blur(grey, (7, 7))
    spread = np.sqrt((cv2.blur(grey**2, (7, 7)) - mean**2).clip(min=0))
    return np.asarray(
        (SKIN_HUES[0] <= hue) & (hue <= SKIN_HUES[1])
        & (SKIN_SATURATIONS[0] <= saturation) & (saturation <= SKIN_SATURATIONS[1])
        & (spread <= ROUGHEST_SKIN * mean + 2)  # a sensor's noise does not shrink with the light
        & (value > 0.03)
    )  # fmt: skip


def colour_near(
    pixels: Pixels, sample: NDArray[np.bool_], light: float, hue: float
) -> NDArray[np.bool_]:
    """Mark what strays from the sample's median colour by less than these logs of ratios."""
    colours = np.log(pixels + np.float32(8))
    away = colours - np.median(colours[sample], axis=0)
    return np.asarray((np.abs(away.mean(axis=2)) < light) & (np.ptp(away, axis=2) < hue))


def find_middle_skin(pixels: Pixels, light: float, hue: float) -> NDArray[np.bool_]:
    """Mark the skin that has about the colour of the skin in the photo's middle."""
    skin = find_skin(pixels)
    sample = np.zeros_like(skin)
    middle(sample)[:] = middle(skin)
    return skin & colour_near(pixels, sample, light, hue) if sample.any() else sample


def middle(image: NDArray[T]) -> NDArray[T]:
    """Return a view of the image's middle ninth."""
    height, width = image.shape[:2]
    return image[height // 3 : height - height // 3, width // 3 : width - width // 3]


def _burnt(pixels: Pixels) -> float:
    """Return the share of pure white in the photo's middle, which no white backdrop reaches."""
    return float((np.min(cv2.split(middle(pixels)), axis=0) >= 250).mean())


def measure_sharpness(pixels: Pixels) -> float:
    """Return the share of their slope that the steepest edges lose to a slight blur."""
    grey = _grey(pixels)

    def steepest(sigma: float) -> float:
        smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
        slopes = cv2.magnitude(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1))
        return float(np.percentile(slopes, 99.5))

    return 1 - (steepest(2.5) + 1e-3) / (steepest(1) + 1e-3)


def _letters(grey: Grey) -> float:
    """Return the share of the photo that small, dark marks take, if they stand on even ground."""
    ground = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((11, 11), np.uint8))
    paper = np.median(ground)
    is_paper = np.abs(ground - paper) < 0.15 * paper
    return float(((grey < 0.75 * ground - 10) & is_paper).mean() * (is_paper.mean() > 0.7))
