"""How well a photo's file predicts its grade, with no look at the face.

Where the sickest patients were shot with another camera, a model can learn the camera.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from acnegrade.cohorts.photos import Photo
from acnegrade.store.records import Record

FOLDS = 5
FEWEST_GROUPS = 20
CAMERAS = 20  # the most frequent ones are told apart


def metadata_shortcut(
    photos: Sequence[Photo], grades: Sequence[int], groups: Sequence[int]
) -> Record | None:
    """A small tree's cross-validated accuracy, beside that of the commonest grade."""
    if len(set(groups)) < FEWEST_GROUPS:
        return None
    from scipy.stats import binomtest
    from sklearn.model_selection import GroupKFold, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier

    cameras = [name for name, _ in Counter(photo.camera for photo in photos).most_common(CAMERAS)]
    features = [
        [p.width, p.height, p.width / p.height, p.size, p.size / (p.width * p.height)]
        + [p.camera == name for name in cameras]
        for p in photos
    ]
    truth = np.array(grades)
    tree = DecisionTreeClassifier(max_depth=4, min_samples_leaf=5, random_state=0)
    right = truth == cross_val_predict(tree, features, truth, groups=groups, cv=GroupKFold(FOLDS))
    guessed = truth == np.bincount(truth).argmax()
    gains, differing = int((right & ~guessed).sum()), int((right != guessed).sum())
    p = binomtest(gains, differing, alternative="greater").pvalue if differing else 1
    return {"accuracy": float(right.mean()), "commonest": float(guessed.mean()), "p": float(p)}
