"""A picture of one fit, to check by eye."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Pixels, with_long_side
from acnegrade.files import PICTURE_MARK
from acnegrade.geometry.homography import corners, warped
from acnegrade.registration.fit import CropFit

SIDE = 800
CAPTION = 34
ACCEPTED, REFUSED, BOXES = "#56b4e9", "#e69f00", "#f0e442"
NO_BOXES = Boxes.of()


def draw_fit(
    crop: Pixels,
    photo: Pixels,
    fit: CropFit,
    out: Path,
    drawn: Boxes = NO_BOXES,
    moved: Boxes = NO_BOXES,
) -> None:
    """The crop with the boxes as drawn, beside the photo with its outline and the moved boxes."""
    left, right = _panel(crop, drawn), _panel(photo, moved)
    colour = ACCEPTED if fit["accepted"] else REFUSED
    if fit["homography"] is not None:
        outline = warped(corners(crop.shape), np.array(fit["homography"]))
        points = (outline * right.width / photo.shape[1]).clip(-10 * SIDE, 10 * SIDE)
        ImageDraw.Draw(right).polygon(points.ravel().tolist(), outline=colour, width=3)
    size = left.width + right.width + 8, max(left.height, right.height) + CAPTION
    sheet = Image.new("RGB", size)
    sheet.paste(left, (0, CAPTION))
    sheet.paste(right, (left.width + 8, CAPTION))
    caption = (
        f"Refused: {fit['reason']}" if fit["reason"] else f"Accepted: {fit['inliers']} inliers"
    )
    ImageDraw.Draw(sheet).text((8, 5), caption, colour, font_size=20)
    (text := PngInfo()).add_text("Comment", PICTURE_MARK)
    kind = "PNG" if out.suffix.lower() == ".png" else "JPEG"
    out.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(out, kind, quality=88, comment=PICTURE_MARK, pnginfo=text)


def _panel(pixels: Pixels, boxes: Boxes) -> Image.Image:
    image = Image.fromarray(with_long_side(pixels, SIDE))
    for edges in (boxes.corners.astype(float) * image.width / pixels.shape[1]).tolist():
        ImageDraw.Draw(image).rectangle(edges, outline=BOXES)
    return image
