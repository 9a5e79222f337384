"""course.html: each subject's plot, table and photos. The photos are files beside the page."""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from acnegrade.cohorts.discovery import PICTURE_MARK
from acnegrade.errors import Remarks
from acnegrade.features.alignment import SIDE
from acnegrade.inference.following import FollowedPhoto
from acnegrade.inference.grade import Lesion
from acnegrade.longitudinal.course import Course
from acnegrade.longitudinal.retest import RetestError, counts_or_score
from acnegrade.report.course_plot import plot_course
from acnegrade.report.grade_tables import user_cells_by_visit
from acnegrade.report.html import render

if TYPE_CHECKING:
    from acnegrade.inference.bundle import Bundle

COURSE_PAGE = "course.html"
COURSE_PICTURES = "course/[0-9]*.jpg"


class Picture(NamedTuple):
    """A photo's square, aligned with the other visits', and each lesion's x, y and radius in it."""

    file: str
    photo: FollowedPhoto
    marks: list[tuple[Lesion, float, float, float]]


def write_course_page(
    path: Path,
    courses: Sequence[Course],
    measures: Sequence[str],
    retest: RetestError | None,
    bundle: "Bundle",
) -> None:
    plotted, cells = (
        measures[0] if measures else "grade",
        iter(user_cells_by_visit(courses, Remarks())),
    )
    files = (path.parent / COURSE_PICTURES.replace("[0-9]*", str(n)) for n in count())
    plots = [
        plot_course(c, [*islice(cells, len(c.points))], plotted, bundle.scale.grades, retest)
        for c in courses
    ]
    page = render(
        COURSE_PAGE,
        courses=[(c, plot, _pictures(c, files)) for c, plot in zip(courses, plots, strict=True)],
        side=SIDE,
        measures=measures,
        counts_or_score=counts_or_score,
        retest=retest,
        config=bundle.config,
        provenance=courses[0].points[0].visit.grade.bundle,
    )
    path.write_text(page, encoding="utf-8")


def _pictures(course: Course, files: Iterator[Path]) -> list[tuple[str, list[Picture]]]:
    """Write the pictures of each view that was followed."""
    series = ((v, [p.followed[v] for p in course.points if v in p.followed]) for v in course.views)
    return [(v.name, [_draw(p, next(files)) for p in photos]) for v, photos in series if photos]


def _draw(photo: FollowedPhoto, file: Path) -> Picture:
    file.parent.mkdir(exist_ok=True)
    pixels = photo.pose.pull(photo.spots.square.skin.pixels, beyond=128)
    Image.fromarray(pixels).save(file, quality=85, comment=PICTURE_MARK)
    shown = [track for track in photo.tracks if not track.is_hidden]
    centres = photo.pose.inverse(np.array([t.centre for t in shown], np.float32).reshape(-1, 2))
    rows = zip(photo.lesions, centres.tolist(), shown, strict=True)
    marks = [(lesion, x, y, track.radius) for lesion, (x, y), track in rows if lesion.box.counted]
    return Picture(f"{file.parent.name}/{file.name}", photo, marks)
