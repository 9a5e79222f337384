"""The review page: each photo with the evidence behind its grade, the least certain first."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from acnegrade.cohorts.photos import MAX_MEGABYTES, DecodedPhoto, Pixels, decode
from acnegrade.files import PICTURE_MARK, read_bytes
from acnegrade.grading.assessor import Assessed, Assessor
from acnegrade.grading.course import Course
from acnegrade.grading.pictures import pictures_of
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
    for number, each in enumerate(ordered):
        pictures = {}
        if not each.verdict.problem:
            photo = DecodedPhoto.of(decode(read_bytes(each.path, MAX_MEGABYTES), each.path), "")
            drawn = pictures_of(photo, each.verdict.predictions, assessor.folds)
            for place, (caption, pixels) in enumerate(drawn.items()):
                pictures[caption] = f"{number}-{place}.jpg"
                _save(pixels, folder / pictures[caption])
            if each.path in large:
                large[each.path] = f"{number}-{len(drawn)}.jpg"
                _save(photo.pixels(LARGE), folder / large[each.path])
        cards.append({**each._asdict(), "pictures": pictures, **_evidence(each.verdict)})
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


def _certainty(each: Assessed) -> tuple[int, float]:
    """Photos with no grade leave nothing to review, so they come last."""
    if each.verdict.grade is None:
        return 2, 0
    return int(each.grade.status == "graded"), float(each.verdict.probabilities.max())


def _evidence(verdict: Verdict) -> Record:
    """How far the lesions moved the global answer, and by what, on the model's own scale."""
    fused, of_face = verdict.of_model, verdict.of_global_head
    if fused is None:
        return {"moved": None, "contributions": None}
    if verdict.gate == 0 and of_face is not None:
        fused = of_face
    grade = int(fused.argmax())
    named = [its.contributions for its in verdict.predictions if its.contributions]
    shares = {
        name: np.mean([(its[name][0], its[name][1 + grade]) for its in named], axis=0).tolist()
        for name in (named or [{}])[0]
    }
    return {
        "moved": None if of_face is None else float((fused - of_face) @ np.arange(len(fused))),
        "fused": fused,
        "contributions": sorted(shares.items(), key=lambda item: -abs(item[1][1])),
    }
