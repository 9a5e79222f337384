"""Where in a photo the global branch finds its reasons."""

from collections.abc import Sequence

import numpy as np

from acnegrade.bundles.encoders import load_encoder
from acnegrade.bundles.frozen_fold import FrozenFold
from acnegrade.cohorts.photos import Photo
from acnegrade.dtypes import Float32Array
from acnegrade.features.faces import face_image
from acnegrade.features.masks import compute_mask
from acnegrade.features.views import View


def activation_of(photo: Photo, folds: Sequence[FrozenFold]) -> Float32Array | None:
    """For the log-probability of the grade that the global branch itself prefers."""
    bundle, runtime = folds[0].bundle, folds[0].runtime
    mask, face = bundle.blueprint.mask, bundle.blueprint.face
    assert mask is not None
    assert face is not None
    heads = [fold.global_heads for fold in folds]

    def slope_at(embedding: Float32Array) -> Float32Array:
        probabilities = np.mean([head.probabilities(embedding) for head in heads], axis=0)
        towards = (probabilities == probabilities.max()) / probabilities.max()
        return np.asarray(np.mean([head.slope(embedding, towards) for head in heads], axis=0))

    pixels, skin = photo.pixels(mask.max_side), compute_mask(photo, mask)
    image = face_image(pixels, skin, View(), mask.background, face.size)
    return load_encoder(bundle, face, runtime).load(runtime).activation_map(image, slope_at)
