"""How far the model's counts differ between two photos of skin that has not changed."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import cv2
import numpy as np
from PIL import Image

from acnegrade.cohorts.photos import Pixels, read_photo
from acnegrade.files import file_sha256
from acnegrade.inference.grade import Grade, GradedPhoto
from acnegrade.inference.sources import InMemory
from acnegrade.inference.visits import ViewKey, Visit
from acnegrade.schema import count_column

FEWEST_PAIRS = 10
RETAKES = 16
SIMULATED = "simulated retakes"
OFFSET = 3 / 8  # Anscombe's, under a root, which keeps its spread even near zero
# A retake's greatest turn in degrees, and its greatest shares of zoom, shift, exposure and cast.
TURN, ZOOM, SHIFT, EXPOSURE, CAST = 5, 0.05, 0.03, 0.1, 0.03

GradePhotos = Callable[[Sequence[InMemory]], Sequence[GradedPhoto]]  # as `Grader.grade_photos`


def counts_or_score(grade: Grade) -> dict[str, float]:
    """Return the counts, or the score, under their columns' names."""
    typed = {count_column(name): count for name, count in grade.typed_counts.items()}
    amounts = {"count": grade.count, **typed, "score": grade.score}
    return {name: value for name, value in amounts.items() if value is not None}


@dataclass(frozen=True)
class RetestError:
    """The 95% limits of agreement between two photos of unchanged skin.

    A count's error grows with its square root, so the limits are those of that root. They then
    hold for a sum of views too."""

    limits: Mapping[str, float]
    source: str

    @classmethod
    def from_pairs(cls, pairs: Sequence[tuple[Grade, Grade]], source: str) -> "RetestError | None":
        both = [(counts_or_score(a), counts_or_score(b)) for a, b in pairs if a.grade and b.grade]
        if len(both) < FEWEST_PAIRS:
            return None
        limits = {}
        for name in both[0][0]:
            differences = np.array([_root(a[name]) - _root(b[name]) for a, b in both])
            limits[name] = float(t_limit(len(both)) * np.sqrt(np.mean(differences**2)))
        return cls(limits, f"{len(both)} {source}")

    def error(self, name: str, before: float, after: float) -> float:
        """Return the limit for `after - before`. Rounding alone can move a count by one."""
        return max(self.limits[name] * (_root(before) + _root(after)), float(name != "score"))

    def band(self, name: str, before: float) -> tuple[float, float]:
        """Return the range of later values that are within the error."""
        low, high = (max(_root(before) + sign * self.limits[name], 0) for sign in (-1, 1))
        return max(low**2 - OFFSET, 0), high**2 - OFFSET

    @property
    def is_simulated(self) -> bool:
        return self.source.endswith(SIMULATED)


def estimate_retest(visits: Sequence[Visit], grade_photos: GradePhotos) -> RetestError | None:
    """Estimate it from views that were photographed twice or, failing that, from made-up ones."""
    repeats = [
        (visit.views[ViewKey(view.name, 0)].grade, again.grade)
        for visit in visits
        for view, again in visit.views.items()
        if view.name and view.take == 1
    ]
    if retest := RetestError.from_pairs(repeats, "repeated photos"):
        return retest
    photos = [photo for visit in visits for photo in visit.views.values()]
    relied_on = [photo for photo in photos if photo.grade.status == "graded"] or photos
    return RetestError.from_pairs(_grade_retakes(relied_on, grade_photos), SIMULATED)


def _grade_retakes(
    photos: Sequence[GradedPhoto], grade_photos: GradePhotos
) -> list[tuple[Grade, Grade]]:
    """A photo's hash picks it and seeds its retakes, so a later run finds most in the cache."""
    by_hash = sorted({file_sha256(photo.path): photo for photo in photos}.items())
    chosen = list(islice(cycle(by_hash), RETAKES))
    retakes = []
    for number, (sha256, photo) in enumerate(chosen):
        rng = np.random.default_rng([int(sha256, 16), number // len(by_hash)])
        pixels = _simulate_retake(read_photo(photo.path), rng)
        Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=95)
        retakes.append(InMemory(f"retake {number}", jpeg.getvalue()))
    again = grade_photos(retakes)
    return [(photo.grade, repeat.grade) for (_, photo), repeat in zip(chosen, again, strict=True)]


def _simulate_retake(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Change a photo as if the camera had moved a little, and the light had changed."""
    height, width, _ = pixels.shape
    turn, zoom, exposure, cast = rng.uniform(-1, 1, 4) * (TURN, ZOOM, EXPOSURE, CAST)
    matrix = np.array(cv2.getRotationMatrix2D((width / 2, height / 2), turn, 1 + zoom), float)
    matrix[:, 2] += rng.uniform(-SHIFT, SHIFT, 2) * (width, height)
    moved = cv2.warpAffine(
        pixels, matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    gains = np.diag([1 + cast, 1, 1 - cast]) * (1 + exposure)
    return np.asarray(cv2.transform(moved, gains), np.uint8)


def t_limit(freedom: int) -> float:
    """Return the 97.5% quantile of Student's t. Grading does without SciPy, so it is integrated:
    for t = √freedom · tan θ, the density of θ goes with cos θ to the power of freedom − 1."""
    angles = np.linspace(0, np.pi / 2, 2**18 + 1)
    within = np.cumsum(np.cos(angles[1:] - angles[1] / 2) ** (freedom - 1))
    return float(np.sqrt(freedom) * np.tan(np.interp(0.95 * within[-1], within, angles[1:])))


def _root(amount: float) -> float:
    return float(np.sqrt(max(amount, 0) + OFFSET))
