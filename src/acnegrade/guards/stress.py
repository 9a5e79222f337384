"""The ways in which a photo is made worse, to see how a model and its guards bear it."""

from collections.abc import Callable

from PIL import Image, ImageFilter, ImageOps

from acnegrade.features.framing.worsening import jpeg, scaled

WALL = (150, 155, 160)


def shrink(image: Image.Image, share: float) -> Image.Image:
    small, frame = ImageOps.scale(image, share), Image.new("RGB", image.size, WALL)
    frame.paste(small, ((image.width - small.width) // 2, (image.height - small.height) // 2))
    return frame


def blur(image: Image.Image, sigma: float) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(sigma * max(image.size)))


def cast(image: Image.Image, share: float) -> Image.Image:
    return scaled(image, 1 - share, 1, 1 + share)


def dim(image: Image.Image, share: float) -> Image.Image:
    return scaled(image, share, share, share)


STRESSES: dict[str, Callable[[Image.Image, float], Image.Image]] = {
    "none": lambda image, _: image,
    **{change.__name__: change for change in (shrink, blur, jpeg, cast, dim)},
}
