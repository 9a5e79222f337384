"""The review page: each photo with the evidence behind its grade, the least certain first."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from acnegrade.cohorts.photos import MAX_MEGABYTES, DecodedPhoto, Pixels, decode
from acnegrade.files import PICTURE_MARK, read_bytes
from acnegrade.grading.assessor import Assessed, Assessor
from acnegrade.grading.course import Course
from acnegrade.grading.pictures import draw_pictures
from acnegrade.guards.verdict import Verdict
from acnegrade.pages.html import render
from acnegrade.progress import Progress
from acnegrade.store.records import Record

PAGE_FILE = "index.html"
PICTURE_FILES = "[0-9]*-[0-9].jpg"
LARGE = 1600  # pixels along a photo that stands beside those of other visits


def write_review(
    assessed: Sequence[Assessed], assessor: Assessor, folder: Path, courses: Sequence[Course] = ()
) -> None:
    folder.mkdir()
    courses = [course for course in courses if len(course.steps) > 1]
    ordered = sorted(assessed, key=_certainty)
    progress, cards = Progress("review pictures", len(ordered)), []
    visits = (step.visit for course in courses for step in course.steps)
    large = {photo.path: "" for visit in visits for photo in visit.views.values()}
    for number, result in enumerate(ordered):
        pictures = {}
        if not result.verdict.problem:
            photo = DecodedPhoto.from_image(
                decode(read_bytes(result.path, MAX_MEGABYTES), result.path), ""
            )
            drawn = draw_pictures(photo, result.verdict.predictions, assessor.folds)
            for place, (caption, pixels) in enumerate(drawn.items()):
                pictures[caption] = f"{number}-{place}.jpg"
                _save(pixels, folder / pictures[caption])
            if result.path in large:
                large[result.path] = f"{number}-{len(drawn)}.jpg"
                _save(photo.pixels(LARGE), folder / large[result.path])
        cards.append({**result._asdict(), "pictures": pictures, **_evidence(result.verdict)})
        progress.advance()
    page = render(
        Path(__file__).with_name("review.html"),
        cards=cards,
        courses=courses,
        large=large,
        blueprint=assessor.bundle.blueprint,
    )
    (folder / PAGE_FILE).write_text(page, encoding="utf-8")


def _save(pixels: Pixels, path: Path) -> None:
    Image.fromarray(pixels).save(path, quality=88, comment=PICTURE_MARK)


def _certainty(result: Assessed) -> tuple[int, float]:
    """Photos with no grade leave nothing to review, so they come last."""
    if result.verdict.grade is None:
        return 2, 0
    return int(result.grade.status == "graded"), float(result.verdict.probabilities.max())


def _evidence(verdict: Verdict) -> Record:
    """How far the lesions moved the global answer, and by what, on the model's own scale."""
    fused, of_face = verdict.of_model, verdict.of_global_head
    if fused is None:
        return {"moved": None, "contributions": None}
    if verdict.gate == 0 and of_face is not None:
        fused = of_face
    grade = int(fused.argmax())
    named = [
        prediction.contributions for prediction in verdict.predictions if prediction.contributions
    ]
    shares = {
        name: np.mean(
            [(parts[name][0], parts[name][1 + grade]) for parts in named], axis=0
        ).tolist()
        for name in (named or [{}])[0]
    }
    return {
        "moved": None if of_face is None else float((fused - of_face) @ np.arange(len(fused))),
        "fused": fused,
        "contributions": sorted(shares.items(), key=lambda item: -abs(item[1][1])),
    }
