"""The flags that a photo can get, and the limits of those that refuse it."""

import numpy as np
from PIL import Image, ImageOps

from acnegrade.cohorts.decoding.limits import cropped
from acnegrade.features.quality import SIDE, is_in_colour, measure, measure_sharpness
from acnegrade.geometry.window import Window
from acnegrade.store.records import Record

FEWEST_PIXELS = 224  # on the short side
FEWEST_AROUND_A_FACE = 160  # along the side of a face finder's square
LEAST_SHARPNESS = 0.15
LEAST_IF_WORSENED = 0.11  # for a model that has trained on blurred views

# A photo with one of these gets no grade. Each has its reason, in words.
REFUSALS = {
    "too_small": f"it has fewer than {FEWEST_PIXELS} pixels on its short side",
    "blank": "it is blank",
    "too_dark": "it is too dark",
    "too_bright": "it is overexposed",
    "text": "it looks like a page of text",
    "no_skin": "it shows too little skin, or is not in colour",
    "blurred": "it is blurred",
    "no_face": "no face was found in it",
    "small_face": "the face in it has too few pixels",
}
DOUBTS = {
    "shift": "it is unlike the photos that the model learnt from",
    "little_skin": "the model's skin mask misses the face",
    "several_faces": "it shows more than one face",
    "beyond_site": "it looks worse than any photo that the model was recalibrated on",
    "missing_view": "one of the visit's views is missing or has no grade",
    "wide_set": "too many grades are plausible",
    "detector_at_cap": "the count stopped at the detector's limit",
}


def refusals(
    quality: Record, width: int, height: int, sharpness: float = LEAST_SHARPNESS
) -> list[str]:
    found = {
        "too_small": min(width, height) < FEWEST_PIXELS,
        "too_dark": quality["brightest"] < 24,  # the darkest skin, alone in the frame, reaches 40
        "too_bright": quality["burnt"] > 0.6 and quality["letters"] <= 0.02,
        "blank": quality["contrast"] < 0.04,
        "text": quality["letters"] > 0.02,
        "no_skin": quality["skin"] < 0.05,
        "blurred": quality["sharpness"] < sharpness,
    }
    return [name for name in REFUSALS if found.get(name)]


def refusals_of_face(image: Image.Image, window: Window, sharpness: float) -> list[str]:
    """Its sharpness is that of a small or a large middle, as a sharp background would hide blur.
    A face in colour has skin, whatever the colour of the light."""
    if min(image.size) >= FEWEST_PIXELS and window.width < FEWEST_AROUND_A_FACE:
        return ["small_face"]
    face = np.asarray(ImageOps.contain(cropped(image, window.within(*image.size)), (SIDE, SIDE)))
    middles = (face[tuple(slice(n // cut, n - n // cut) for n in face.shape[:2])] for cut in (4, 8))
    quality = measure(face) | {"sharpness": min(map(measure_sharpness, middles))}
    refused = refusals(quality, *image.size, sharpness)
    return [name for name in refused if not (name == "no_skin" and is_in_colour(face))]
