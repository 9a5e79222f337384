"""The review page: each photo with the evidence behind its grade, the least certain first."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from acnegrade.cohorts.photos import MAX_MEGABYTES, DecodedPhoto, Pixels, decode
from acnegrade.files import read_bytes
from acnegrade.grading.assessor import Assessed, Assessor
from acnegrade.grading.course import Course
from acnegrade.grading.pictures import pictures_of
from acnegrade.guards.verdict import Verdict
from acnegrade.pages.html import render
from acnegrade.progress import Progress
from acnegrade.store.atomic import published
from acnegrade.store.records import Record

PAGE_FILE = "index.html"
MARK_FILE = ".acnegrade-review"
LARGE = 1600  # pixels along a photo that stands beside those of other visits


def write_review(
    assessed: Sequence[Assessed], assessor: Assessor, folder: Path, courses: Sequence[Course] = ()
) -> None:
    folder.mkdir(exist_ok=True)
    (folder / MARK_FILE).touch()
    try:
        for name, content in _files(assessed, assessor, [c for c in courses if len(c.steps) > 1]):
            with published(folder / name) as draft:
                draft.write_bytes(content)
    except BaseException:
        remove_review(folder)  # without their page, nothing says whose faces these are
        raise


def _files(
    assessed: Sequence[Assessed], assessor: Assessor, courses: Sequence[Course]
) -> Iterator[tuple[str, bytes]]:
    """The pictures, and then the page."""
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
                yield pictures[caption], _jpeg(pixels)
            if each.path in large:
                large[each.path] = f"{number}-{len(drawn)}.jpg"
                yield large[each.path], _jpeg(photo.pixels(LARGE))
        cards.append({**each._asdict(), "pictures": pictures, **_evidence(each.verdict)})
        progress.advance()
    page = render(
        Path(__file__).with_name("review.html"),
        cards=cards,
        courses=courses,
        large=large,
        blueprint=assessor.bundle.blueprint,
    )
    yield PAGE_FILE, page.encode()


def _jpeg(pixels: Pixels) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=88)
    return file.getvalue()


def remove_review(folder: Path) -> None:
    """The page and its pictures, but nothing that a user put beside them."""
    if (folder / MARK_FILE).exists():
        for path in folder.iterdir():
            if path.name == PAGE_FILE or re.fullmatch(r"(\.partial-)?\d+-\d\.jpg", path.name):
                path.unlink()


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
