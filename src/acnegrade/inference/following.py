"""Following each view of each subject from visit to visit. A photo is in a few pairs at most."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.timeline import Timeline
from acnegrade.cohorts.visit_names import parse_moment
from acnegrade.features.alignment import UNMOVED, Warp
from acnegrade.inference.counting import counted_boxes
from acnegrade.inference.grade import STATES, Box, Lesion
from acnegrade.inference.squares import Squares
from acnegrade.inference.tracks import Spots, Track, advance, on_shared_skin
from acnegrade.inference.views import ViewKey
from acnegrade.inference.visits import Visit
from acnegrade.progress import Progress

TRIES = 3  # of the latest photos, so that a few bad visits do not break the chain


@dataclass(eq=False)
class FollowedPhoto:
    """A view at one visit, and what became of its lesions."""

    visit: str
    spots: Spots
    tracks: list[Track] = field(default_factory=list)
    earlier: str | None = None  # the visit that its states are against, if it registered to one
    is_unmatched: bool = False  # it has earlier photos, and registered to none
    pose: Warp = UNMOVED  # from the square of the first photo of its chain
    from_baseline: Warp | None = None
    # The baseline's boxes and its own, on the skin that both show.
    shared: tuple[list[Box], list[Box]] | None = None
    lesions: list[Lesion] = field(default_factory=list)


Followed = Mapping[Path, FollowedPhoto]


def follow_lesions(
    visits: Sequence[Visit], timelines: Mapping[str, Timeline], squares: Squares
) -> Followed:
    """Follow the views that were counted at several visits, if the order of those is known."""
    views = [
        (visit, view, photo)
        for visit in visits
        for timeline in [timelines[visit.subject]]
        for view, photo in visit.views.items()
        if photo.grade.count is not None and not timeline.doubt
        if visit.visit not in timeline.unplaced
    ]
    series = group_by(views, lambda row: (row[0].subject, row[0].side, row[1]))
    if not (series := [rows for rows in series if rows[1:]]):
        return {}
    cut = squares.read([photo for rows in series for _, _, photo in rows])
    followed, progress = dict[Path, FollowedPhoto](), Progress("following", len(series), "view")
    for rows in series:
        timeline = timelines[rows[0][0].subject]
        days = _days(timeline)
        photos = {
            p.path: FollowedPhoto(v.visit, Spots(cut[p.path], p, days[v.visit])) for v, _, p in rows
        }
        _follow_view([*photos.values()], timeline.baseline, squares, _names(*rows[0][:2]))
        squares.save()
        followed |= photos
        progress.advance()
    return followed


def _follow_view(
    photos: Sequence[FollowedPhoto], first: str | None, squares: Squares, names: Iterator[str]
) -> None:
    """Compare each photo with the latest one that it registers to, and then with the baseline."""
    baseline = None
    for place, photo in enumerate(photos):
        spots, recent = photo.spots, reversed(photos[max(place - TRIES, 0) : place])
        for earlier in dict.fromkeys(filter(None, [*recent, baseline])):
            if step := squares.register(earlier.spots.square, spots.square):
                photo.earlier, photo.pose = earlier.visit, earlier.pose.then(step.warp)
                photo.tracks = advance(earlier.tracks, earlier.spots, spots, step, names)
                if baseline and earlier is not baseline:
                    guess = earlier.from_baseline and earlier.from_baseline.then(step.warp)
                    step = squares.register(baseline.spots.square, spots.square, guess)
                break
        else:
            step, photo.is_unmatched = None, place > 0
            photo.tracks = [spots.track(n, next(names)) for n in range(len(spots.boxes))]
        if baseline and step:
            photo.from_baseline, photo.pose = step.warp, baseline.pose.then(step.warp)
            photo.shared = on_shared_skin(baseline.spots, spots, step)
        baseline = photo if photo.visit == first else baseline
    lasting = {t.row.lesion for p in photos for t in p.tracks if t.row.likely_mole_or_scar}
    for photo in photos:
        rows = (track.row for track in photo.tracks if not track.is_hidden)
        photo.lesions = [row._replace(likely_mole_or_scar=row.lesion in lasting) for row in rows]


def _names(visit: Visit, view: ViewKey) -> Iterator[str]:
    """Yield ids such as `p07-left-L12`, which no two lesions of a study share."""
    side = visit.side if visit.side and visit.side not in view.name.lower() else ""
    parts = [visit.subject, side, view.name or str(view.number or "")]
    return ("-".join([*filter(None, parts), f"L{number}"]) for number in count(1))


def _days(timeline: Timeline) -> dict[str, float | None]:
    """Return each visit's day, by the dates or else by names such as `Week 12`."""
    if timeline.dates.keys() >= set(timeline.placed):
        return {visit: date.toordinal() for visit, date in timeline.dates.items()}
    return {v: 0 if v == timeline.baseline else parse_moment(v).day for v in timeline.visits}


def count_states(visit: Visit, followed: Followed) -> dict[str, int]:
    """Count a visit's lesions in each state, each in its best view, if all views were followed."""
    photos = [followed.get(photo.path) for photo in visit.views.values()]
    if not (photos and all(photo and photo.earlier is not None for photo in photos)):
        return {}
    lesions = [photo.lesions for photo in photos if photo]
    views = [
        replace(photo.grade, boxes=tuple(lesion.box for lesion in own))
        for photo, own in zip(visit.views.values(), lesions, strict=True)
    ]
    counted = zip(lesions, map(set, counted_boxes(views)), strict=True)
    states = [lesion.state for own, boxes in counted for lesion in own if lesion.box in boxes]
    return {state: states.count(state) for state in STATES}
